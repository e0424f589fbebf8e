CREATE TABLE viewfold.versions (
    id          integer PRIMARY KEY REFERENCES viewfold.consumers ON DELETE CASCADE,
    projection  text NOT NULL,
    number      integer NOT NULL,
    definition  jsonb NOT NULL,
    -- What the query API needs to serve this version; see internal/catalog.
    catalog     jsonb NOT NULL,
    -- The SQL schema that holds this version's tables.
    schema_name text NOT NULL UNIQUE,
    -- The version whose tables this one starts from, in place of a replay.
    copied_from integer,
    accept_loss boolean NOT NULL DEFAULT false,
    auto_swap   boolean NOT NULL DEFAULT true,
    -- Why the build cannot go on without a person.
    error       text,
    created_at  timestamptz NOT NULL DEFAULT now(),
    UNIQUE (projection, number)
);

CREATE TABLE viewfold.projections (
    name        text PRIMARY KEY,
    -- The version that the query API serves; NULL until the first build ends.
    live        integer REFERENCES viewfold.versions,
    -- The version that should be live. It differs from live during a build.
    wanted      integer REFERENCES viewfold.versions,
    -- The version that a rollback returns to.
    previous    integer REFERENCES viewfold.versions,
    -- The version that the stable SQL names read. It follows live once older snapshots have ended.
    named       integer REFERENCES viewfold.versions,
    swapped_at  timestamptz,
    -- Grows whenever live, or the catalog of the live version, changes.
    revision    bigint NOT NULL DEFAULT 0
);

-- Every definition that was ever deployed, so that a restarted old worker deploys nothing.
CREATE TABLE viewfold.definitions (
    projection text NOT NULL REFERENCES viewfold.projections ON DELETE CASCADE,
    digest     text NOT NULL,
    PRIMARY KEY (projection, digest)
);

-- Lets a role serve the query API: it may read the views of today's and of later versions,
-- and neither the tables behind them nor the payloads of dead letters.
CREATE FUNCTION viewfold.grant_reader(reader regrole) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    version viewfold.versions;
    relation regclass;
BEGIN
    EXECUTE format('GRANT USAGE ON SCHEMA viewfold TO %s', reader);
    EXECUTE format('GRANT SELECT ON viewfold.projections, viewfold.versions, viewfold.offsets TO %s', reader);
    EXECUTE format('GRANT SELECT (consumer, topic, partition, "offset", event_id) ON viewfold.dead_letters TO %s', reader);
    FOR version IN SELECT * FROM viewfold.versions LOOP
        EXECUTE format('GRANT USAGE ON SCHEMA %I TO %s', version.schema_name, reader);
        EXECUTE format('GRANT SELECT ON viewfold.%I TO %s', 'inbox_' || version.id, reader);
        FOR relation IN
            SELECT to_regclass(view ->> 'table') FROM jsonb_array_elements(version.catalog -> 'views') view
        LOOP
            EXECUTE format('GRANT SELECT ON %s TO %s', relation, reader);
        END LOOP;
    END LOOP;
END $$;

-- A sum that is kept by differences must come out as a fresh sum would: with the largest scale of
-- the values that are left, and NaN or infinite only while such a value is left. So beside the sum
-- of the finite values stands a tally: one number whose groups of twelve digits count the NaNs, the
-- +Infinities, the -Infinities, and then the values of scale 0, 1, 2 and so on.
CREATE FUNCTION viewfold.finite(x numeric) RETURNS numeric LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN scale(x) IS NOT NULL THEN x END;

CREATE FUNCTION viewfold.tally(x numeric) RETURNS numeric LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN scale(x) IS NOT NULL THEN ('1e' || (36 + 12 * least(scale(x), 10000))::text)::numeric
    WHEN x = 'NaN' THEN 1
    WHEN x > 0 THEN 1e12
    WHEN x < 0 THEN 1e24
END;

CREATE FUNCTION viewfold.total(finite numeric, tally numeric) RETURNS numeric LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN tally = 0 THEN NULL
    WHEN tally % 1e36 = 0 THEN round(finite, (length(tally::text) - 37) / 12)
    WHEN tally % 1e12 > 0 THEN 'NaN'
    WHEN tally % 1e24 = 0 THEN '-Infinity'
    WHEN tally % 1e36 < 1e24 THEN 'Infinity'
    ELSE 'NaN'
END;
