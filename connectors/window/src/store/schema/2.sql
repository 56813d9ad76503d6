-- Version 2. Every row of version 1 is valid as it stands, so the upgrade copies no message, and
-- needs next to no room. README.md says what the columns mean.
PRAGMA user_version = 2;

ALTER TABLE messages RENAME COLUMN request TO requests;
ALTER TABLE messages ADD COLUMN splits BLOB NOT NULL DEFAULT x'';

ALTER TABLE windows ADD COLUMN bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE windows ADD COLUMN closed_ms INTEGER;
UPDATE windows SET closed_ms = touched_ms WHERE state IN ('closed', 'set_aside');

DROP INDEX seen_by_window;
ALTER TABLE seen RENAME COLUMN fingerprint TO key;
ALTER TABLE seen ADD COLUMN later_keys BLOB NOT NULL DEFAULT x'';

ALTER TABLE store ADD COLUMN bare_keys_until_ms INTEGER;
UPDATE store SET bare_keys_until_ms = (SELECT max(event_ms) FROM seen);

CREATE TABLE purge (
    live INTEGER NOT NULL,
    dead INTEGER NOT NULL,
    next_event_ms INTEGER,
    next_key BLOB
) STRICT;
INSERT INTO purge VALUES (0, 0, NULL, NULL);
