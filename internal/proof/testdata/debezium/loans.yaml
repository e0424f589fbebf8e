projection: loans
topics:
  outbox.event.loan: {event_id: $header.id}
tables:
  books:
    topic: outbox.event.loan
    key: [book]
    columns: {book: {type: text, from: $key}, days: integer}
    events:
      Lent: {add: {days: days}}
views:
  books: {type: Book, from: books, fields: {book: books.book, days: books.days}}
