# Every way to join and aggregate. library.sql says the same in SQL that is written by hand.
projection: library

topics:
  rooms: {envelope: debezium}
  loans: {event_id: $header.id}

tables:
  rooms:
    topic: rooms
    key: [id]
    columns: {id: {type: integer, from: id}, name: text, floor: integer}
  shelves:
    topic: shelves
    key: [id]
    columns: {id: integer, label: text, room_id: bigint}
  books:
    topic: books
    key: [id]
    columns: {id: bigint, title: text, shelf_id: integer, sequel_id: bigint, price: numeric, weight: double precision}
  tags:
    topic: books
    each: tags
    key: [tag, book_id]
    columns: {book_id: {type: bigint, from: id}, tag: {type: text, from: $item}}
  chapters:
    topic: books
    each: chapters
    key: [book_id, number]
    columns:
      book_id: {type: bigint, from: id}
      number: {type: integer, from: $index}
      pages: {type: integer, from: $item.pages}
      cites: {type: bigint, from: $item.cites}
  loans:
    topic: loans
    key: [book_id, reader]
    columns: {book_id: bigint, reader: text, day: integer, state: {type: text, default: unknown}, fine: numeric, renewals: {type: integer, default: 10}}
    events:
      Lent: {set: {day: day, state: {const: out}}}
      Returned: {set: {state: {const: back}, day: {const: null}}}
      Renewed: {add: {renewals: {const: 1}, fine: amount}}
      Forgotten: {delete: true}
      Withdrawn: {delete: [book_id]}

views:
  books:
    type: Book
    from: books
    join:
      shelf: {table: shelves, match: {id: books.shelf_id}}
      room: {table: rooms, match: {id: shelf.room_id}}
      sequel: {table: books, match: {id: books.sequel_id}}
      next: {table: books, match: {id: books.id + 1}}
      own: {table: loans, match: {book_id: books.id, reader: "'a'"}}
    fields:
      id: books.id
      place: concat(room.name, '/', shelf.label)
      sequel_title: sequel.title
      next_price: next.price
      own_state: own.state
      tags: {from: tags, match: {book_id: books.id}, value: "coalesce(array_agg(tag), '{}')"}
      pages: {from: chapters, match: {book_id: books.id}, value: "coalesce(sum(pages), 0)", hidden: true}
      per_page: round(books.price / nullif(pages, 0), 3)
      cited: {from: chapters, match: {cites: books.id}, value: count(*)}
      latest:
        type: Loan
        from: loans
        match: {book_id: books.id}
        where: loans.day IS NOT NULL
        order_by: [day DESC]
        one: true
        fields: {reader: reader, day: day}
      latest_reader: upper(latest.reader)
      same_reader: {from: loans, match: {reader: latest.reader}, value: count(*)}
      cheaper: {from: books, as: other, match: {shelf_id: books.shelf_id}, where: other.price < books.price, value: count(*)}
      neighbours: {from: shelves, match: {room_id: room.id}, value: "string_agg(shelves.label, ',')"}
    indexes: [[latest.day], [tags]]

  copies:
    type: Copy
    from: books
    join:
      shelf: {table: shelves, match: {id: books.shelf_id}}
      sequel: {table: books, match: {id: books.sequel_id}}
    where: books.title <> 'a'
    fields: {id: books.id, shelf_id: books.shelf_id, label: shelf.label, room: shelf.room_id, sequel_id: books.sequel_id, next_price: sequel.price}

  upstairs:
    type: UpstairsBook
    from: books
    join:
      shelf: {table: shelves, match: {id: books.shelf_id}}
      room: {table: rooms, match: {id: shelf.room_id}, required: true}
    where: room.floor > 0 AND books.title <> 'a'
    fields: {book: books.id, label: shelf.label}

  fined:
    type: FinedBook
    from: books
    where: fines > 1
    fields:
      id: books.id
      fines: {from: loans, match: {book_id: books.id}, value: sum(fine)}

  rooms:
    type: Room
    from: rooms
    fields:
      id: rooms.id
      shelves:
        type: RoomShelf
        from: shelves
        match: {room_id: rooms.id}
        order_by: [label DESC NULLS LAST]
        fields:
          label: rooms.name || shelves.label
          dearest: {from: books, match: {shelf_id: shelves.id}, value: max(price)}
          books:
            type: ShelfBook
            from: books
            match: {shelf_id: shelves.id}
            join: {sequel: {table: books, match: {id: books.sequel_id}, required: true}}
            order_by: [books.price]
            limit: 2
            fields:
              title: books.title
              sequel: sequel.title
              out: {from: loans, match: {book_id: books.id}, where: "state = 'out'", value: count(*)}

  shelves:
    type: Shelf
    from: shelves
    fields:
      id: shelves.id
      mean: {from: books, match: {shelf_id: shelves.id}, value: avg(price)}
      weight: {from: books, match: {shelf_id: shelves.id}, value: sum(weight)}
      spread: {from: books, match: {shelf_id: shelves.id}, value: max(price) - min(price) + shelves.id}
      titled: {from: books, match: {shelf_id: shelves.id}, value: "count(title) FILTER (WHERE price > 1)"}
      titles: {from: books, match: {shelf_id: shelves.id}, value: count(DISTINCT title)}
      sequels:
        from: books
        match: {shelf_id: shelves.id}
        join: {sequel: {table: books, match: {id: books.sequel_id}}}
        value: sum(sequel.price)
      top: {from: books, match: {shelf_id: shelves.id}, value: max(books.id), hidden: true}
      top_book: {type: TopBook, from: books, match: {id: top}, one: true, fields: {title: title}}

  loans:
    type: OpenLoan
    from: loans
    join: {book: {table: books, match: {id: loans.book_id}, required: true}}
    where: loans.state <> 'back'
    fields: {book_id: loans.book_id, reader: loans.reader, title: book.title, renewals: renewals}

  floors:
    type: Floor
    from: books
    join:
      shelf: {table: shelves, match: {id: books.shelf_id}}
      room: {table: rooms, match: {id: shelf.room_id}}
    where: books.title IS DISTINCT FROM 'b'
    group_by: {floor: room.floor, dear: books.price > 2}
    fields:
      books: count(*)
      total: sum(price)
      mean_weight: avg(weight)
      first_title: min(title)
      last_label: max(shelf.label)
      titles: string_agg(title, ',' ORDER BY price)
      median: percentile_disc(0.5) WITHIN GROUP (ORDER BY price)
      each: round(total / books, 2)
      rooms: {from: rooms, match: {floor: floor}, value: count(*)}
      dearer: {from: books, as: b, match: {title: first_title}, where: b.price > total, value: count(*)}

  readers:
    type: Reader
    from: loans
    group_by: {reader: reader, day: day}
    fields:
      out: count(*) FILTER (WHERE state = 'out')
      fines: sum(fine)
      renewals: avg(renewals)
      time: sum(renewals * interval '1 hour')

  prices:
    type: Price
    from: books
    group_by: {price: price}
    fields:
      books: count(*)
      sample: {type: Sample, from: books, as: b, match: {price: price}, limit: 1, fields: {id: b.id}}
