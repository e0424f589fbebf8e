CREATE SCHEMA IF NOT EXISTS shop;
SET search_path = shop;

CREATE TABLE IF NOT EXISTS offsets (topic text, partition integer, next bigint NOT NULL, PRIMARY KEY (topic, partition));
CREATE TABLE IF NOT EXISTS inbox (id uuid PRIMARY KEY, seen_at timestamptz NOT NULL DEFAULT now());

CREATE TABLE IF NOT EXISTS customers (id bigint PRIMARY KEY, name text, tier text);
CREATE TABLE IF NOT EXISTS products (sku text PRIMARY KEY, name text);

-- The view. Room in each page lets a change of status leave the indexes alone.
CREATE TABLE IF NOT EXISTS orders (
    id            bigint PRIMARY KEY,
    status        text,
    placed_at     timestamptz,
    refunded      numeric DEFAULT 0,
    customer_id   bigint,
    customer_name text,
    total         numeric,
    items         jsonb
) WITH (fillfactor = 70);
CREATE INDEX IF NOT EXISTS orders_by_customer ON orders (customer_id, id);
CREATE INDEX IF NOT EXISTS orders_by_time ON orders (placed_at, id);

-- Finds the orders of a product that was renamed. The rows of an erased order stay, and match nothing.
CREATE TABLE IF NOT EXISTS ordered (sku text NOT NULL, order_id bigint NOT NULL);
CREATE INDEX IF NOT EXISTS ordered_by_sku ON ordered (sku);

-- The tables start empty, and a plan that is prepared for that would scan them for good.
SET enable_seqscan = off;
SET plan_cache_mode = force_generic_plan;
SET jit = off;
