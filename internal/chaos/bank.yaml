projection: bank

topics:
  bank.deposits: {event_id: $header.id}

tables:
  owners:
    topic: bank.owners
    key: [id]
    columns: {id: {type: integer, from: $key}, name: text, region: text}
  accounts:
    topic: bank.deposits
    key: [id]
    columns: {id: {type: integer, from: account}, owner_id: integer, balance: {type: bigint, default: 0}, deposits: {type: bigint, default: 0}}
    events:
      Assigned: {set: {owner_id: owner}}
      Deposited: {add: {balance: amount, deposits: {const: 1}}}
  # Fees have no id and are not keyed by account: only the offsets keep them from counting twice, and
  # every partition writes every row.
  fees:
    topic: bank.fees
    key: [account]
    columns: {account: integer, total: bigint}
    events:
      Charged: {add: {total: amount}}

views:
  accounts:
    type: Account
    from: accounts
    join:
      owner: {table: owners, match: {id: accounts.owner_id}}
      fee: {table: fees, match: {account: accounts.id}}
    fields:
      id: accounts.id
      owner_name: owner.name
      balance: accounts.balance
      deposits: accounts.deposits
      fees: coalesce(fee.total, 0)
  owners:
    type: Owner
    from: owners
    fields:
      id: owners.id
      wealth: {from: accounts, match: {owner_id: owners.id}, value: "coalesce(sum(accounts.balance), 0)"}
  regions:
    type: Region
    from: accounts
    join:
      owner: {table: owners, match: {id: accounts.owner_id}}
    group_by: {region: owner.region}
    fields:
      balance: sum(accounts.balance)
