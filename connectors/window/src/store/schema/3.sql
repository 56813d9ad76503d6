-- Version 3. It copies no message either. A window that has already closed keeps its id.
PRAGMA user_version = 3;

ALTER TABLE windows ADD COLUMN id_suffix TEXT NOT NULL DEFAULT '';
ALTER TABLE store DROP COLUMN bare_keys_until_ms;
