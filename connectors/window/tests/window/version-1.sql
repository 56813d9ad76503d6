-- A store of version 1, with a window in every state. Each message's id is its value, and its event
-- time is 7 s.
PRAGMA application_id = 1969517399;
PRAGMA user_version = 1;
CREATE TABLE store (id TEXT NOT NULL, rule TEXT NOT NULL, closed_until_ms INTEGER, last_number
    INTEGER NOT NULL) STRICT;
CREATE TABLE windows (id INTEGER PRIMARY KEY AUTOINCREMENT, state TEXT NOT NULL, start_ms INTEGER
    NOT NULL, end_ms INTEGER, touched_ms INTEGER NOT NULL, len INTEGER NOT NULL DEFAULT 0, number
    INTEGER, cause TEXT, attempts INTEGER NOT NULL DEFAULT 0, retry_ms INTEGER, error TEXT) STRICT;
CREATE INDEX windows_by_number ON windows (state, number);
CREATE INDEX windows_by_end ON windows (state, end_ms);
CREATE INDEX windows_by_touch ON windows (state, touched_ms);
CREATE TABLE messages (id INTEGER PRIMARY KEY, window_id INTEGER NOT NULL, request BLOB NOT NULL)
    STRICT;
CREATE INDEX messages_by_window ON messages (window_id);
CREATE TABLE seen (event_ms INTEGER NOT NULL, fingerprint BLOB NOT NULL, window_id INTEGER NOT NULL,
    PRIMARY KEY (event_ms, fingerprint)) STRICT, WITHOUT ROWID;
CREATE INDEX seen_by_window ON seen (window_id);
CREATE TABLE cut_periods (end_ms INTEGER PRIMARY KEY) STRICT;

INSERT INTO store VALUES ('0123456789abcdef', 'time 100000 0 3', 800000, 8);
INSERT INTO cut_periods VALUES (900000);
INSERT INTO windows VALUES
    (1, 'swept', 500000, 600000, 600001, 1, 5, 'time', 1, NULL, NULL),
    (2, 'delivered', 600000, 700000, 700001, 1, 6, 'idle', 1, NULL, NULL),
    (3, 'set_aside', 700000, 800000, 800001, 1, 7, 'time', 1, NULL, 'no such template'),
    (4, 'closed', 800000, 900000, 850000, 3, 8, 'count', 2, 852000, 'the mail server is down'),
    (5, 'open', 900000, 1000000, 950000, 1, NULL, NULL, 0, NULL, NULL);
INSERT INTO messages VALUES
    (1, 2, x'1201611a0208072a0161'),
    (2, 3, x'1201621a0208072a0162'),
    (3, 4, x'1201631a0208072a0163'),
    (4, 4, x'1201641a0208072a0164'),
    (5, 4, x'1201651a0208072a0165'),
    (6, 5, x'1201661a0208072a0166');
INSERT INTO seen VALUES
    (7000, x'cad86c60681c20db058e4c8b604c0ef6', 1),
    (7000, x'59f3bd15c2363b496c64854074ea7e7e', 2),
    (7000, x'f276ba7a910bb4b35ebcbb190de01cc5', 3),
    (7000, x'c3797696fa8c15f00e35a55796f4430d', 4),
    (7000, x'3ae00390ad1b76f329c7508fd0f9e5a3', 4),
    (7000, x'3c38fcbadc4be56ec960cf27cc38d878', 4),
    (7000, x'a24ca8c57d546423713261af40e1f7ed', 5);
