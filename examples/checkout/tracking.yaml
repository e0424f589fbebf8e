# Where each order is, from three services' events. After the saga no one is in charge: the stock
# service ships what is confirmed, and the payment service invoices what is shipped.
projection: tracking

topics:
  orders.events: {event_id: $header.id}
  stock.events: {event_id: $header.id}
  payments.events: {event_id: $header.id}

tables:
  orders:
    topic: orders.events
    key: [order_id]
    columns: {order_id: text, customer: text, status: text, reason: text}
    events:
      OrderPlaced: {set: {customer: customer, status: {const: placed}}}
      OrderConfirmed: {set: {status: {const: confirmed}}}
      OrderCancelled: {set: {status: {const: cancelled}, reason: reason}}

  stock:
    topic: stock.events
    key: [order_id]
    columns: {order_id: text, status: text, tracking: text}
    events:
      StockReserved: {set: {status: {const: reserved}}}
      StockRefused: {set: {status: {const: refused}}}
      StockReleased: {set: {status: {const: released}}}
      ParcelShipped: {set: {status: {const: shipped}, tracking: tracking}}

  payments:
    topic: payments.events
    key: [order_id]
    columns:
      order_id: text
      status: text
      invoiced: {type: bigint, default: 0}
    events:
      PaymentCharged: {set: {status: {const: charged}}}
      PaymentDeclined: {set: {status: {const: declined}}}
      PaymentRefunded: {set: {status: {const: refunded}}}
      InvoiceIssued: {set: {status: {const: invoiced}}, add: {invoiced: cents}}

views:
  orders:
    type: Order
    from: orders
    join:
      stock: {table: stock, match: {order_id: orders.order_id}}
      payment: {table: payments, match: {order_id: orders.order_id}}
    fields:
      id: orders.order_id
      customer: orders.customer
      status: orders.status
      reason: orders.reason
      stock: stock.status
      tracking: stock.tracking
      payment: payment.status
      invoiced_cents: coalesce(payment.invoiced, 0)
      waiting_for: >-
        CASE WHEN orders.status = 'placed' THEN 'checkout'
             WHEN orders.status = 'cancelled' THEN NULL
             WHEN stock.tracking IS NULL THEN 'parcel'
             WHEN payment.status IS DISTINCT FROM 'invoiced' THEN 'invoice' END
