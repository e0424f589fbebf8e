CREATE SCHEMA family;

-- The view.
CREATE TABLE family.parents (
    id       bigint PRIMARY KEY,
    name     text,
    children bigint NOT NULL DEFAULT 0,
    total    bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 70);

-- What a child last added to its parent.
CREATE TABLE family.children (id bigint PRIMARY KEY, parent bigint NOT NULL, amount bigint NOT NULL) WITH (fillfactor = 70);
