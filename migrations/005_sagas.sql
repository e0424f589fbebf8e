-- One row for each run of a saga. It changes in the transaction that consumes a reply and writes
-- the next command to the outbox.
CREATE TABLE viewfold.sagas (
    saga       text NOT NULL,
    id         text NOT NULL,
    status     text NOT NULL CHECK (status IN ('running', 'compensating', 'completed', 'compensated')),
    step       text NOT NULL,
    state      json NOT NULL,
    -- The id of the one command whose reply counts. Any other reply is late or repeated.
    awaiting   uuid,
    -- When the step times out, or is tried again.
    due_at     timestamptz,
    -- Why the saga turned back.
    cause      text,
    -- Why it cannot go on.
    error      text,
    started_at timestamptz NOT NULL DEFAULT now(),
    -- When its step began, or when it ended.
    moved_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (saga, id)
);
CREATE UNIQUE INDEX ON viewfold.sagas (awaiting) WHERE awaiting IS NOT NULL;
CREATE INDEX ON viewfold.sagas (saga, due_at) WHERE status IN ('running', 'compensating');
