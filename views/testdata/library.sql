-- books
SELECT b.id, concat(r.name, '/', s.label) AS place, q.title AS sequel_title, n.price AS next_price, o.state AS own_state,
    ARRAY(SELECT tag FROM tags WHERE book_id = b.id ORDER BY tag) AS tags,
    round(b.price / nullif((SELECT sum(pages) FROM chapters WHERE book_id = b.id), 0), 3) AS per_page,
    (SELECT count(*) FROM chapters WHERE cites = b.id) AS cited,
    to_jsonb(l) AS latest, upper(l.reader) AS latest_reader,
    (SELECT count(*) FROM loans WHERE reader = l.reader) AS same_reader,
    (SELECT count(*) FROM books WHERE shelf_id = b.shelf_id AND price < b.price) AS cheaper,
    (SELECT string_agg(label, ',' ORDER BY id) FROM shelves WHERE room_id = r.id) AS neighbours
FROM books b
LEFT JOIN shelves s ON s.id = b.shelf_id
LEFT JOIN rooms r ON r.id = s.room_id
LEFT JOIN books q ON q.id = b.sequel_id
LEFT JOIN books n ON n.id - 1 = b.id
LEFT JOIN loans o ON o.book_id = b.id AND o.reader = 'a'
LEFT JOIN LATERAL (SELECT reader, day FROM loans WHERE book_id = b.id AND day IS NOT NULL ORDER BY day DESC, reader LIMIT 1) l ON true

-- copies
SELECT b.id, b.shelf_id, s.label, s.room_id AS room, b.sequel_id, (SELECT price FROM books WHERE id = b.sequel_id) AS next_price
FROM books b LEFT JOIN shelves s ON s.id = b.shelf_id WHERE b.title <> 'a'

-- upstairs
SELECT b.id AS book, s.label FROM books b, shelves s, rooms r
WHERE s.id = b.shelf_id AND r.id = s.room_id AND r.floor > 0 AND b.title <> 'a'

-- fined
SELECT b.id, sum(fine) AS fines FROM books b JOIN loans ON book_id = b.id GROUP BY b.id HAVING sum(fine) > 1

-- rooms
SELECT r.id, ARRAY(
    SELECT jsonb_build_object('label', r.name || s.label, 'dearest', (SELECT max(price) FROM books WHERE shelf_id = s.id), 'books', ARRAY(
        SELECT jsonb_build_object('title', b.title, 'sequel', q.title, 'out', (SELECT count(*) FROM loans WHERE book_id = b.id AND state = 'out'))
        FROM books b, books q WHERE b.shelf_id = s.id AND q.id = b.sequel_id ORDER BY b.price, b.id LIMIT 2))
    FROM shelves s WHERE s.room_id = r.id ORDER BY r.name || s.label DESC NULLS LAST, s.id) AS shelves
FROM rooms r

-- shelves
SELECT s.id, avg(b.price) AS mean, sum(b.weight) AS weight, max(b.price) - min(b.price) + s.id AS spread,
    count(CASE WHEN b.price > 1 THEN b.title END) AS titled, count(DISTINCT b.title) AS titles, sum(q.price) AS sequels,
    (array_agg(jsonb_build_object('title', b.title) ORDER BY b.id DESC) FILTER (WHERE b.id IS NOT NULL))[1] AS top_book
FROM shelves s LEFT JOIN books b ON b.shelf_id = s.id LEFT JOIN books q ON q.id = b.sequel_id GROUP BY s.id

-- loans
SELECT book_id, reader, title, renewals FROM loans JOIN books ON id = book_id WHERE state <> 'back'

-- floors
SELECT r.floor, price > 2 AS dear, count(*) AS books, sum(price) AS total, avg(weight) AS mean_weight, min(title) AS first_title,
    max(label) AS last_label, string_agg(title, ',' ORDER BY price, b.id) AS titles,
    percentile_disc(0.5) WITHIN GROUP (ORDER BY price) AS median, round(avg(price), 2) AS each,
    (SELECT count(*) FROM rooms WHERE floor = r.floor) AS rooms,
    (SELECT count(*) FROM books o WHERE o.title = min(b.title) AND o.price > sum(b.price)) AS dearer
FROM books b LEFT JOIN shelves s ON s.id = b.shelf_id LEFT JOIN rooms r ON r.id = s.room_id
WHERE title IS DISTINCT FROM 'b' GROUP BY 1, 2

-- readers
SELECT reader, day, sum((state = 'out')::integer) AS out, sum(fine) AS fines, avg(renewals) AS renewals,
    sum(renewals) * interval '1 hour' AS time
FROM loans GROUP BY 1, 2

-- prices
SELECT price, count(*) AS books, CASE WHEN price IS NULL THEN '{}' ELSE ARRAY[jsonb_build_object('id', min(id))] END AS sample
FROM books GROUP BY price
