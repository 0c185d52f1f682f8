-- One row. Updating it takes a node's turn, so PostgreSQL's row lock is all the ordering there is.
CREATE TABLE IF NOT EXISTS consent_ledger (
    one boolean PRIMARY KEY DEFAULT true CHECK (one),
    version integer NOT NULL DEFAULT 1,
    size bigint NOT NULL DEFAULT 0,
    -- The hash of the last entry.
    tip bytea NOT NULL DEFAULT '',
    -- The time of the latest turn, in milliseconds.
    clock bigint NOT NULL DEFAULT 0,
    -- A sign that the log once had more, which stops every node.
    later text,
    -- Whether a data folder has become the truth.
    moved boolean NOT NULL DEFAULT false
);

CREATE TABLE IF NOT EXISTS consent_entries (
    index bigint PRIMARY KEY,
    entry bytea NOT NULL,
    statement bytea NOT NULL
);

CREATE TABLE IF NOT EXISTS consent_subjects (
    digest bytea PRIMARY KEY,
    content bytea NOT NULL
);

INSERT INTO consent_ledger DEFAULT VALUES ON CONFLICT DO NOTHING;
