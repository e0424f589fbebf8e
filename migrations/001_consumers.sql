-- A consumer is one reader of a set of topics, with its own offsets, inbox and dead letters.
-- Each version of a projection is one. Its inbox is the table viewfold.inbox_<id>.
CREATE TABLE viewfold.consumers (
    id           integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name         text NOT NULL,
    -- Set for consumers that have no versions, so that their name finds them again.
    standalone   boolean NOT NULL DEFAULT false,
    -- The Kafka consumer group. Random in part, so that two databases never share a group.
    kafka_group  text NOT NULL,
    -- loading: only the holder of the lease writes. running: any worker. paused: no one.
    state        text NOT NULL CHECK (state IN ('loading', 'running', 'paused')),
    lease        uuid,
    lease_until  timestamptz
);
CREATE UNIQUE INDEX ON viewfold.consumers (name) WHERE standalone;

CREATE TABLE viewfold.offsets (
    consumer        integer NOT NULL REFERENCES viewfold.consumers ON DELETE CASCADE,
    topic           text NOT NULL,
    partition       integer NOT NULL,
    topic_id        uuid NOT NULL,
    -- Every record below next_offset is applied, parked, skipped or a duplicate.
    next_offset     bigint NOT NULL,
    leader_epoch    integer NOT NULL DEFAULT -1,
    record_time     timestamptz,
    -- Grows with every commit that may have changed rows, retries of dead letters too.
    commits         bigint NOT NULL DEFAULT 0,
    -- Why the partition is stopped, and where `projector skip` would resume it.
    error           text,
    resume_offset   bigint,
    resume_topic_id uuid,
    PRIMARY KEY (consumer, topic, partition)
) WITH (fillfactor = 30);

CREATE TABLE viewfold.dead_letters (
    consumer    integer NOT NULL REFERENCES viewfold.consumers ON DELETE CASCADE,
    topic       text NOT NULL,
    partition   integer NOT NULL,
    "offset"    bigint NOT NULL,
    record_time timestamptz NOT NULL,
    key         bytea,
    value       bytea,
    headers     jsonb NOT NULL,
    -- The id as the inbox would hold it.
    event_id    uuid,
    cause       text NOT NULL,
    parked_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (consumer, topic, partition, "offset")
);

-- Offsets that a person chose to pass over. They belong to a name, so every later version honours them.
CREATE TABLE viewfold.skips (
    name        text NOT NULL,
    topic       text NOT NULL,
    partition   integer NOT NULL,
    topic_id    uuid NOT NULL,
    from_offset bigint NOT NULL,
    to_offset   bigint NOT NULL, -- exclusive
    cause       text NOT NULL,
    skipped_by  text NOT NULL DEFAULT current_user,
    skipped_at  timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON viewfold.skips (name, topic, partition, to_offset);
