-- people
SELECT p.id, p.name, (SELECT balance FROM accounts WHERE id = p.id), (SELECT colour FROM settings WHERE id = p.id),
    (SELECT count(*) FROM homes WHERE person = p.id) AS homes,
    (SELECT sum(amount) FROM limits JOIN cards ON cards.id = card WHERE owner = p.id AND place = p.id % 2) AS credit
FROM people p

-- cities
SELECT city, sum(balance) AS total, max(balance) AS richest, avg(moves) AS moves FROM accounts JOIN people USING (id) GROUP BY city

-- wealth
SELECT balance < 0 AS owes, count(*) AS accounts, sum(balance) AS total FROM accounts GROUP BY 1
