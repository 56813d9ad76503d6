CREATE TABLE IF NOT EXISTS udsink_positions (
    -- As a `regclass`, it follows a table that is renamed, or dumped and restored.
    relation regclass NOT NULL,
    -- The version of this row's format, which is 1.
    format smallint NOT NULL,
    -- How far the source's log had come at the row's newest event.
    position bigint NOT NULL,
    written timestamptz NOT NULL DEFAULT now(),
    -- The row's primary key, as `ROW(...)::text` gives it in UTC. It is empty for the last truncate.
    key text COLLATE "C" NOT NULL,
    -- The JSON of a `cdc::History`.
    history text NOT NULL,
    -- A JSON object with a history for each large value that is older than the rest of the row.
    kept text,
    PRIMARY KEY (relation, key)
    -- With room on its page, a row's next version needs no new entry in the index.
) WITH (fillfactor = 80)
