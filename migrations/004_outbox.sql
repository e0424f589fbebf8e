-- Events on their way to Kafka. A row is here from its writer's commit until the brokers have
-- acknowledged it, so there is no cursor that a late commit or a restored dump could get behind.
-- The first five columns are those that Debezium's outbox router reads.
CREATE TABLE viewfold.outbox (
    id            uuid NOT NULL DEFAULT gen_random_uuid(),
    aggregatetype text NOT NULL,
    aggregateid   text NOT NULL,
    type          text NOT NULL,
    -- NULL is a tombstone.
    payload       bytea,
    -- NULL stands for outbox.event.<aggregatetype>.
    topic         text,
    headers       jsonb CHECK (jsonb_typeof(headers) = 'object'),
    created_at    timestamptz NOT NULL DEFAULT clock_timestamp(),

    -- The rest is the relay's. A row is held if Kafka refused it, or an earlier row of its key.
    seq           bigint GENERATED ALWAYS AS IDENTITY,
    held          boolean NOT NULL DEFAULT false,
    -- Set on the refused row alone.
    error         text,
    retry_at      timestamptz,
    -- Held rows sort apart, so that the relay does not walk past them.
    PRIMARY KEY (held, seq)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);

-- A key may be too long for an index, and its hash is not.
CREATE INDEX outbox_held ON viewfold.outbox (hashtext(aggregateid)) WHERE held;
CREATE INDEX outbox_refused ON viewfold.outbox (hashtext(aggregateid)) WHERE retry_at IS NOT NULL;

-- NOTIFY makes commits take turns. A relay in logical mode has no use for it, and has a publication.
CREATE FUNCTION viewfold.wake_relay() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_publication WHERE pubname = 'viewfold_outbox') THEN
        NOTIFY viewfold_outbox;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER wake_relay AFTER INSERT ON viewfold.outbox EXECUTE FUNCTION viewfold.wake_relay();
