-- Version 1, which is released. A new store starts here too, and goes through every later file.
PRAGMA application_id = 1969517399;
PRAGMA user_version = 1;

CREATE TABLE store (
    id TEXT NOT NULL,
    rule TEXT NOT NULL,
    closed_until_ms INTEGER,
    last_number INTEGER NOT NULL
) STRICT;

CREATE TABLE windows (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    state TEXT NOT NULL,
    start_ms INTEGER NOT NULL,
    end_ms INTEGER,
    touched_ms INTEGER NOT NULL,
    len INTEGER NOT NULL DEFAULT 0,
    number INTEGER,
    cause TEXT,
    attempts INTEGER NOT NULL DEFAULT 0,
    retry_ms INTEGER,
    error TEXT
) STRICT;
CREATE INDEX windows_by_number ON windows (state, number);
CREATE INDEX windows_by_end ON windows (state, end_ms);
CREATE INDEX windows_by_touch ON windows (state, touched_ms);

CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    window_id INTEGER NOT NULL,
    request BLOB NOT NULL
) STRICT;
CREATE INDEX messages_by_window ON messages (window_id);

-- A redelivery has the same event time. With that first, a batch's rows share a few pages,
-- where fingerprints alone would scatter them over the whole table.
CREATE TABLE seen (
    event_ms INTEGER NOT NULL,
    fingerprint BLOB NOT NULL,
    window_id INTEGER NOT NULL,
    PRIMARY KEY (event_ms, fingerprint)
) STRICT, WITHOUT ROWID;
CREATE INDEX seen_by_window ON seen (window_id);

CREATE TABLE cut_periods (end_ms INTEGER PRIMARY KEY) STRICT;
