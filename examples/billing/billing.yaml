# Accounts, transfers and invoices, from one topic whose records wrap a union.
projection: billing

topics:
  billing.events: {event_id: id, event_type: payload}

tables:
  accounts:
    topic: billing.events
    key: [id]
    columns:
      id: {type: text, from: payload.account}
      plan: text
      credit: {type: numeric, default: 0}
    events:
      PlanChosen: {set: {plan: payload.plan}}
      CreditBought: {add: {credit: payload.amount}}
      CreditTransferred:                  # one event, two rows
        - {key: {id: payload.from}, subtract: {credit: payload.amount}}
        - {key: {id: payload.to}, add: {credit: payload.amount}}

  invoices:
    topic: billing.events
    key: [id]
    columns: {id: {type: bigint, from: payload.invoice}, account_id: text, amount: numeric, issued_at: timestamptz}
    events:
      InvoiceIssued: {set: {account_id: payload.account, amount: payload.amount, issued_at: at}}
      InvoiceVoided: {delete: true}

  payments:
    topic: billing.events
    key: [id]
    columns: {id: text, account_id: text, amount: numeric}
    events:
      PaymentReceived: {set: {account_id: payload.account, amount: payload.amount}}

views:
  accounts:
    type: Account
    from: accounts
    fields:
      id: accounts.id
      plan: accounts.plan
      credit: accounts.credit
      invoiced: {from: invoices, match: {account_id: accounts.id}, value: "coalesce(sum(amount), 0)", hidden: true}
      paid: {from: payments, match: {account_id: accounts.id}, value: "coalesce(sum(amount), 0)", hidden: true}
      balance: paid - invoiced

  revenue:                                # by the account's plan of today
    type: DailyRevenue
    from: invoices
    join:
      account: {table: accounts, match: {id: invoices.account_id}}
    group_by:
      day: invoices.issued_at::date
      plan: account.plan
    fields:
      invoices: count(*)
      total: sum(invoices.amount)
      largest: max(invoices.amount)
