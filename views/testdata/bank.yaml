# Every way to fold events. bank.sql says what the views hold in SQL that is written by hand.
projection: bank

topics:
  ledger: {event_id: id, event_type: body}
  patches: {event_type: $header.type}

tables:
  accounts:                     # only adds, so partitions may race for a row
    topic: ledger
    key: [id]
    columns: {id: {type: bigint, from: body.account}, balance: {type: numeric, default: 0}, moves: integer}
    events:
      Deposit: {add: {balance: body.amount, moves: {const: 1}}}
      Transfer:
        - {key: {id: body.from}, subtract: {balance: body.amount}}
        - {key: {id: body.to}, add: {balance: body.amount, moves: {const: 1}}}
      Payroll: {each: body.lines, key: {id: $item.to}, add: {balance: $item.amount}}

  people:                       # a topic for each type of event
    topic: [named, moved, erased]
    key: [id]
    version: at
    columns: {id: bigint, at: bigint, name: text, city: {type: text, default: nowhere}}
    events:
      Named: {set: {name: name}}
      Moved: {set: {city: city, name: name}, skip_nulls: true}
      Erased: {delete: true}

  homes:                        # deleted by a part of the key, under a version
    topic: [moved, erased]
    key: [person, city]
    version: at
    columns: {person: {type: bigint, from: id}, city: text, at: bigint, name: text}
    events:
      Moved: {each: former, key: {city: $item}, set: {name: name}}
      Erased: {delete: [person]}

  visits:                       # a sum beside a versioned column
    topic: [named, moved]
    key: [id]
    version: at
    columns: {id: bigint, at: bigint, name: text, moves: {type: integer, default: 0}}
    events:
      Named: {set: {name: name}}
      Moved: {add: {moves: {const: 1}}}

  cards:                        # whole rows, out of order
    topic: cards
    key: [id]
    version: at
    columns: {id: bigint, at: bigint, owner: bigint}

  limits:
    topic: cards
    each: limits
    key: [card, place]
    version: at
    columns: {card: {type: bigint, from: id}, place: {type: integer, from: $index}, at: bigint, amount: {type: integer, from: $item}}

  settings:
    topic: patches
    key: [id]
    columns: {id: {type: bigint, from: $key}, colour: text, size: integer}
    events:
      patch: {set: {colour: colour, size: size}, skip_nulls: true}
      reset: [{delete: true}, {set: {size: size}}]
      drop: {delete: true}

  options:
    topic: patches
    key: [id, name]
    columns: {id: {type: bigint, from: $key}, name: {type: text, from: $item}, size: integer}
    events:
      patch: {each: options, set: {size: size}}
      reset: {each: options, replace: true}
      drop: {delete: [id]}

views:
  people:
    type: Person
    from: people
    join:
      account: {table: accounts, match: {id: people.id}}
      setting: {table: settings, match: {id: people.id}}
    fields:
      id: people.id
      name: people.name
      balance: account.balance
      colour: setting.colour
      homes: {from: homes, match: {person: people.id}, value: count(*)}
      credit:
        from: limits
        match: {place: people.id % 2}
        join: {card: {table: cards, match: {id: limits.card}, required: true}}
        where: card.owner = people.id
        value: sum(amount)

  cities:
    type: City
    from: accounts
    join: {person: {table: people, match: {id: accounts.id}, required: true}}
    group_by: {city: person.city}
    fields: {total: sum(balance), richest: max(balance), moves: avg(moves)}

  wealth:
    type: Standing
    from: accounts
    group_by: {owes: balance < 0}
    fields: {accounts: count(*), total: sum(balance)}
