# Lists over the library's tables whose objects copy a join. The first three are patched in place
# when that join changes; each of the others has one reason why it cannot be.
views:
  by_key:
    type: ByKeyRow
    from: books
    where: books.id <> 2
    fields:
      title: books.title
      chapters: &chapters
        type: A
        from: chapters
        match: {book_id: books.id}
        join: {cited: {table: books, match: {id: chapters.cites}}}
        order_by: [pages DESC]
        fields: {cites: chapters.cites, title: cited.title, price: cited.price, double: pages * 2}
  by_column:
    type: ByColumnRow
    from: loans
    fields: {chapters: {<<: *chapters, type: B, match: {pages: loans.day}}}
  by_pair:
    type: ByPairRow
    from: books
    fields:
      chapters:
        <<: *chapters
        type: C
        join: {cited: {table: chapters, match: {book_id: chapters.cites, number: chapters.number}}}
        order_by: [chapters.pages]
        fields: {cites: chapters.cites, number: chapters.number, pages: cited.pages}
  sorted:
    type: SortedRow
    from: books
    fields: {chapters: {<<: *chapters, type: D, order_by: [cited.title]}}
  filtered:
    type: FilteredRow
    from: books
    fields: {chapters: {<<: *chapters, type: E, where: cited.title < 'c'}}
  required:
    type: RequiredRow
    from: books
    fields: {chapters: {<<: *chapters, type: F, join: {cited: {table: books, match: {id: chapters.cites}, required: true}}}}
  computed:
    type: ComputedRow
    from: books
    fields: {chapters: {<<: *chapters, type: G, fields: {cites: chapters.cites, title: upper(cited.title)}}}
  hidden:
    type: HiddenRow
    from: books
    fields: {chapters: {<<: *chapters, type: H, fields: {cites: {value: chapters.cites, hidden: true}, title: cited.title}}}
  chained:
    type: ChainedRow
    from: books
    fields:
      chapters:
        <<: *chapters
        type: I
        join: {cited: {table: books, match: {id: chapters.cites}}, shelf: {table: shelves, match: {id: cited.shelf_id}}}
        fields: {cites: chapters.cites, title: cited.title, label: shelf.label}
