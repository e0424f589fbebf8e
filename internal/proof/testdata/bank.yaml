projection: bank
tables:
  accounts:
    topic: accounts
    key: [id]
    columns: {id: text, name: text}
  balances:
    topic: payments
    key: [id]
    columns: {id: {type: text, from: $key}, cents: bigint}
    events:
      Paid: {add: {cents: cents}}
views:
  balances:
    type: Balance
    from: balances
    join:
      account: {table: accounts, match: {id: balances.id}}
    fields: {id: balances.id, cents: balances.cents, name: account.name}
