CREATE TABLE shop_orders (
    id BIGINT, status STRING, placed_at TIMESTAMP(3), refunded DECIMAL(38, 2), customer_id BIGINT,
    customer_name STRING, total DECIMAL(38, 2), items STRING, PRIMARY KEY (id) NOT ENFORCED
) WITH (jdbc(shop.orders));

-- The first of each event id. A second OrderPaid, OrderShipped or OrderErased changes nothing, so their ids need no state.
CREATE VIEW once AS
SELECT * FROM (
    SELECT *, ROW_NUMBER() OVER (PARTITION BY event_id ORDER BY arrived) AS nth
    FROM events WHERE kind IN ('OrderPlaced', 'OrderRefunded'))
WHERE nth = 1;

CREATE VIEW orders AS
SELECT order_id, MAX(customer_id) AS customer_id, MAX(placed_at) AS placed_at, COALESCE(SUM(amount), 0) AS refunded,
    MAX(CASE kind WHEN 'OrderPlaced' THEN 1 WHEN 'OrderPaid' THEN 2 WHEN 'OrderShipped' THEN 3 WHEN 'OrderErased' THEN 4 END) AS stage
FROM (
    SELECT order_id, kind, customer_id, placed_at, amount FROM once
    UNION ALL
    SELECT order_id, kind, customer_id, placed_at, amount FROM events WHERE kind NOT IN ('OrderPlaced', 'OrderRefunded'))
GROUP BY order_id;

CREATE VIEW lines AS
SELECT order_id, l.line, l.sku, l.quantity, l.price
FROM once CROSS JOIN UNNEST(once.lines) AS l (line, sku, quantity, price);

CREATE VIEW lists AS
SELECT l.order_id, SUM(l.quantity * l.price) AS total, items(l.line, item(l.sku, p.name, l.quantity, l.price)) AS list
FROM lines l LEFT JOIN products p ON p.id = l.sku
GROUP BY l.order_id;

INSERT INTO shop_orders
SELECT o.order_id, CASE o.stage WHEN 1 THEN 'placed' WHEN 2 THEN 'paid' ELSE 'shipped' END,
    CAST(TO_TIMESTAMP_LTZ(o.placed_at, 3) AS TIMESTAMP(3)), o.refunded, o.customer_id, c.name, l.total, l.list
FROM orders o
JOIN lists l ON l.order_id = o.order_id
LEFT JOIN customers c ON c.id = o.customer_id
WHERE o.stage < 4 AND o.customer_id IS NOT NULL;
