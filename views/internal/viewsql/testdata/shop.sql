-- Tables
CREATE TABLE "shop"."t_customers" ("id" bigint, "name" text, "tier" text, CONSTRAINT "kt_customers" PRIMARY KEY ("id")) WITH (fillfactor = 70);
CREATE TABLE "shop"."t_order_items" ("line" integer, "order_id" bigint, "quantity" integer, "sku" text, "unit_price" numeric, CONSTRAINT "kt_order_items" PRIMARY KEY ("order_id", "line")) WITH (fillfactor = 85);
CREATE TABLE "shop"."t_orders" ("customer_id" bigint, "id" bigint, "placed_at" timestamptz, "refunded" numeric, "status" text, CONSTRAINT "kt_orders" PRIMARY KEY ("id")) WITH (fillfactor = 85);
CREATE TABLE "shop"."t_products" ("name" text, "sku" text, CONSTRAINT "kt_products" PRIMARY KEY ("sku")) WITH (fillfactor = 70);

-- Views
CREATE TYPE "shop"."o_orders_6e86623886" AS ("sku" text, "product_name" text, "quantity" integer, "unit_price" numeric);
CREATE TABLE "shop"."v_orders" ("id" bigint, "status" text, "placed_at" timestamptz, "refunded" numeric, "customer_id" bigint, "customer_name" text, "total" numeric, "items" "shop"."o_orders_6e86623886"[]) WITH (fillfactor = 70);
ALTER TABLE "shop"."v_orders" ALTER "id" SET NOT NULL;
CREATE TABLE "shop"."s_customers_85bdc842eb" (g0 bigint, n bigint NOT NULL) WITH (fillfactor = 70);
ALTER TABLE "shop"."s_customers_85bdc842eb" REPLICA IDENTITY FULL;
CREATE UNIQUE INDEX "ks_customers_85bdc842eb" ON "shop"."s_customers_85bdc842eb" (g0);
CREATE TABLE "shop"."v_customers" ("id" bigint, "name" text, "tier" text, "order_count" bigint) WITH (fillfactor = 70);
ALTER TABLE "shop"."v_customers" ALTER "id" SET NOT NULL;

-- Indexes
CREATE INDEX IF NOT EXISTS "h_products_0a3e27b8ca" ON "shop"."t_products" USING hash ("sku");
CREATE INDEX IF NOT EXISTS "i_order_items_d6eba7a258" ON "shop"."t_order_items" (hashtext("sku"));
CREATE UNIQUE INDEX IF NOT EXISTS "kv_orders" ON "shop"."v_orders" ("id");
CREATE INDEX IF NOT EXISTS "i_orders_4d68bb53ab" ON "shop"."t_orders" ("customer_id");
CREATE UNIQUE INDEX IF NOT EXISTS "kv_customers" ON "shop"."v_customers" ("id");
CREATE INDEX IF NOT EXISTS "x_orders_440d7e168c" ON "shop"."v_orders" ("customer_id", "id");
CREATE INDEX IF NOT EXISTS "x_orders_5af11ecda8" ON "shop"."v_orders" ("placed_at", "id");

-- customers: its meaning
SELECT "customers"."id" AS "id", "customers"."name" AS "name", "customers"."tier" AS "tier", (SELECT (((count(*))::bigint)::bigint)
    FROM "shop"."t_orders" "orders@1"
    WHERE "orders@1"."customer_id" = "customers"."id") AS "order_count"
    FROM "shop"."t_customers" "customers";

-- customers: in bulk
INSERT INTO "shop"."s_customers_85bdc842eb" AS _s SELECT g0, sum(_sign)
    FROM (SELECT 1 AS _sign, "orders@1"."customer_id" AS "g0", true AS "a0"
    FROM "shop"."t_orders" "orders@1") _rows
    WHERE num_nulls(g0) = 0
    GROUP BY g0;
INSERT INTO "shop"."v_customers" SELECT "customers"."id" AS "id", "customers"."name" AS "name", "customers"."tier" AS "tier", (SELECT (((coalesce("_summary@1".n, 0))::bigint)::bigint)
    FROM (SELECT) _one
    LEFT JOIN "shop"."s_customers_85bdc842eb" "_summary@1" ON "_summary@1"."g0" = "customers"."id") AS "order_count"
    FROM "shop"."t_customers" "customers";

-- customers: new, changed and deleted rows
INSERT INTO "shop"."v_customers" AS _v SELECT _new.*
    FROM unnest($1) _k (k0),
    LATERAL (SELECT "customers"."id" AS "id", "customers"."name" AS "name", "customers"."tier" AS "tier", (SELECT (((coalesce("_summary@1".n, 0))::bigint)::bigint)
    FROM (SELECT) _one
    LEFT JOIN "shop"."s_customers_85bdc842eb" "_summary@1" ON "_summary@1"."g0" = "customers"."id") AS "order_count"
    FROM "shop"."t_customers" "customers"
    WHERE "customers"."id" = _k.k0 OFFSET 0) _new;
UPDATE "shop"."v_customers" _v SET "name" = _new."name"
    FROM unnest($1) _k (k0),
    LATERAL (SELECT "customers"."name" AS "name"
    FROM "shop"."t_customers" "customers"
    WHERE "customers"."id" = _k.k0 OFFSET 0) _new,
    LATERAL (SELECT ctid AS _place
    FROM "shop"."v_customers" _old
    WHERE _old."id" = _k.k0 OFFSET 0) _old
    WHERE _v.ctid = _old._place AND record_image_ne(ROW(_v."name"), ROW(_new."name"));
DELETE
    FROM "shop"."v_customers" _v USING unnest($1) _k (k0),
    LATERAL (SELECT ctid AS _place
    FROM "shop"."v_customers" _old
    WHERE _old."id" = _k.k0 OFFSET 0) _old
    WHERE _v.ctid = _old._place;

-- orders: its meaning
SELECT "orders"."id" AS "id", "orders"."status" AS "status", "orders"."placed_at" AS "placed_at", "orders"."refunded" AS "refunded", "orders"."customer_id" AS "customer_id", "customer"."name" AS "customer_name", (SELECT ((coalesce((sum("order_items@1"."quantity" * "order_items@1"."unit_price"))::numeric, 0))::numeric)
    FROM "shop"."t_order_items" "order_items@1"
    WHERE "order_items@1"."order_id" = "orders"."id") AS "total",
    ARRAY(SELECT ROW("order_items@1"."sku", "product@1"."name", "order_items@1"."quantity", "order_items@1"."unit_price")::"shop"."o_orders_6e86623886"
    FROM "shop"."t_order_items" "order_items@1"
    LEFT JOIN "shop"."t_products" "product@1" ON "product@1"."sku" = "order_items@1"."sku"
    WHERE "order_items@1"."order_id" = "orders"."id"
    ORDER BY "order_items@1"."line", "order_items@1"."order_id", "order_items@1"."line") AS "items"
    FROM "shop"."t_orders" "orders"
    LEFT JOIN "shop"."t_customers" "customer" ON "customer"."id" = "orders"."customer_id";

-- orders: in bulk
INSERT INTO "shop"."v_orders" SELECT "orders"."id" AS "id", "orders"."status" AS "status", "orders"."placed_at" AS "placed_at", "orders"."refunded" AS "refunded", "orders"."customer_id" AS "customer_id", "customer"."name" AS "customer_name", ((coalesce(_pass7._a1, 0))::numeric) AS "total", coalesce(_pass7._rows, '{}'::"shop"."o_orders_6e86623886"[]) AS "items"
    FROM "shop"."t_orders" "orders"
    LEFT JOIN "shop"."t_customers" "customer" ON "customer"."id" = "orders"."customer_id" CROSS
    JOIN LATERAL (SELECT array_agg(_row) AS _rows, sum(_a1)::numeric AS _a1
    FROM (SELECT ROW("order_items@1"."sku", "product@1"."name", "order_items@1"."quantity", "order_items@1"."unit_price")::"shop"."o_orders_6e86623886" AS _row, ("order_items@1"."quantity" * "order_items@1"."unit_price") AS _a1
    FROM "shop"."t_order_items" "order_items@1"
    LEFT JOIN "shop"."t_products" "product@1" ON "product@1"."sku" = "order_items@1"."sku"
    WHERE "order_items@1"."order_id" BETWEEN "orders"."id" AND "orders"."id"
    ORDER BY "order_items@1"."order_id", "order_items@1"."line", "order_items@1"."order_id", "order_items@1"."line") _children) _pass7;

-- orders: in bulk, by key
INSERT INTO "shop"."v_orders" SELECT "orders"."id" AS "id", "orders"."status" AS "status", "orders"."placed_at" AS "placed_at", "orders"."refunded" AS "refunded", "orders"."customer_id" AS "customer_id", "customer"."name" AS "customer_name", ((coalesce(_pass7._a1, 0))::numeric) AS "total", coalesce(_pass7._rows, '{}'::"shop"."o_orders_6e86623886"[]) AS "items"
    FROM "shop"."t_orders" "orders"
    LEFT JOIN "shop"."t_customers" "customer" ON "customer"."id" = "orders"."customer_id"
    LEFT JOIN (SELECT _key, array_agg(_row) AS _rows, sum(_a1)::numeric AS _a1
    FROM (SELECT "order_items@1"."order_id" AS _key, ROW("order_items@1"."sku", "product@1"."name", "order_items@1"."quantity", "order_items@1"."unit_price")::"shop"."o_orders_6e86623886" AS _row, ("order_items@1"."quantity" * "order_items@1"."unit_price") AS _a1
    FROM "shop"."t_order_items" "order_items@1"
    LEFT JOIN "shop"."t_products" "product@1" ON "product@1"."sku" = "order_items@1"."sku"
    WHERE "order_items@1"."order_id" >= '1' AND "order_items@1"."order_id" < '2'
    ORDER BY "order_items@1"."order_id", "order_items@1"."order_id", "order_items@1"."line", "order_items@1"."order_id", "order_items@1"."line") _children
    GROUP BY _key) _pass7 ON _pass7._key = "orders"."id"
    WHERE "orders"."id" >= '1' AND "orders"."id" < '2';

-- orders: a change to customers
UPDATE "shop"."v_orders" _v SET "customer_name" = _new."customer_name"
    FROM unnest($1) _k (k0),
    LATERAL (SELECT "customer"."name" AS "customer_name"
    FROM (SELECT) _one
    LEFT JOIN "shop"."t_customers" "customer" ON "customer"."id" = _k.k0 OFFSET 0) _new
    WHERE _v."customer_id" = ANY(ARRAY[_k.k0]);

-- orders: a change to products
UPDATE "shop"."v_orders" _v SET "items" =
    ARRAY(SELECT CASE WHEN ((_object)."sku") IN (SELECT *
    FROM unnest($1)) THEN (SELECT ROW((_object)."sku", "product@1"."name", (_object)."quantity", (_object)."unit_price")::"shop"."o_orders_6e86623886"
    FROM (SELECT) _one
    LEFT JOIN "shop"."t_products" "product@1" ON "product@1"."sku" = (_object)."sku" OFFSET 0) ELSE _object END
    FROM (SELECT unnest(_v."items") AS _object) _list)
    FROM (SELECT DISTINCT _root.*
    FROM unnest($1) _changed (c0),
    LATERAL (SELECT "order_items@1"."order_id"
    FROM "shop"."t_order_items" "order_items@1"
    WHERE _changed.c0 = "order_items@1"."sku" AND hashtext(_changed.c0) = hashtext("order_items@1"."sku") OFFSET 0) _root
    ORDER BY 1) _k (k0)
    WHERE _v."id" = ANY(ARRAY[_k.k0]);

-- orders: new, changed and deleted rows
INSERT INTO "shop"."v_orders" AS _v SELECT _new.*
    FROM unnest($1) _k (k0),
    LATERAL (SELECT "orders"."id" AS "id", "orders"."status" AS "status", "orders"."placed_at" AS "placed_at", "orders"."refunded" AS "refunded", "orders"."customer_id" AS "customer_id", "customer"."name" AS "customer_name", ((coalesce(_pass7._a1, 0))::numeric) AS "total", coalesce(_pass7._rows, '{}'::"shop"."o_orders_6e86623886"[]) AS "items"
    FROM "shop"."t_orders" "orders"
    LEFT JOIN "shop"."t_customers" "customer" ON "customer"."id" = "orders"."customer_id" CROSS
    JOIN LATERAL (SELECT array_agg(_row) AS _rows, sum(_a1)::numeric AS _a1
    FROM (SELECT ROW("order_items@1"."sku", "product@1"."name", "order_items@1"."quantity", "order_items@1"."unit_price")::"shop"."o_orders_6e86623886" AS _row, ("order_items@1"."quantity" * "order_items@1"."unit_price") AS _a1
    FROM "shop"."t_order_items" "order_items@1"
    LEFT JOIN "shop"."t_products" "product@1" ON "product@1"."sku" = "order_items@1"."sku"
    WHERE "order_items@1"."order_id" BETWEEN "orders"."id" AND "orders"."id"
    ORDER BY "order_items@1"."order_id", "order_items@1"."line", "order_items@1"."order_id", "order_items@1"."line") _children) _pass7
    WHERE "orders"."id" = _k.k0 OFFSET 0) _new;
UPDATE "shop"."v_orders" _v SET "status" = _new."status"
    FROM unnest($1) _k (k0),
    LATERAL (SELECT "orders"."status" AS "status"
    FROM "shop"."t_orders" "orders"
    LEFT JOIN "shop"."t_customers" "customer" ON "customer"."id" = "orders"."customer_id"
    WHERE "orders"."id" = _k.k0 OFFSET 0) _new,
    LATERAL (SELECT ctid AS _place
    FROM "shop"."v_orders" _old
    WHERE _old."id" = _k.k0 OFFSET 0) _old
    WHERE _v.ctid = _old._place AND record_image_ne(ROW(_v."status"), ROW(_new."status"));
DELETE
    FROM "shop"."v_orders" _v USING unnest($1) _k (k0),
    LATERAL (SELECT ctid AS _place
    FROM "shop"."v_orders" _old
    WHERE _old."id" = _k.k0 OFFSET 0) _old
    WHERE _v.ctid = _old._place;

