-- Every schema that an event was read with. A registry forgets a hard-deleted id; a replay must not.
CREATE TABLE viewfold.schemas (
    -- The context that the registry's URL names, since ids repeat across contexts.
    context text NOT NULL,
    -- The id or the GUID that events carry.
    id      text NOT NULL,
    -- The registry's own text: the schemas that it refers to, in order, and then the schema.
    texts   text[] NOT NULL,
    PRIMARY KEY (context, id)
);

-- What stands in for a field that a writer's schema lacks. The answer depends on which versions
-- were registered when the question first came up, so it is kept for replays.
CREATE TABLE viewfold.schema_choices (
    -- SHA-256 of the writer's texts.
    digest  bytea NOT NULL,
    record  text NOT NULL,
    field   text NOT NULL,
    -- The writer's field that an alias leads to.
    renamed text,
    -- The texts of the version whose default is used.
    donor   text[],
    PRIMARY KEY (digest, record, field)
);
