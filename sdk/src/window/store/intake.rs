//! Putting a batch into windows.

use std::collections::BTreeMap;

use rusqlite::{OptionalExtension, Result, ToSql};

use super::Tx;
use crate::Datum;
use crate::window::{Cause, Late, clock::Millis, rule::Kind};

/// What became of one message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::window) enum Admission {
    Stored,
    Duplicate,
    Late(Late),
}

/// A window that this batch adds to. Its row is updated once, not for each message.
struct Open {
    row: i64,
    len: u64,
}

impl Tx<'_> {
    /// Stores the whole batch, or nothing of it if the store is full.
    pub(in crate::window) fn admit(&self, batch: &[Datum]) -> Result<Option<Vec<Admission>>> {
        self.close_due()?;
        if !self.make_room()? {
            return Ok(None);
        }
        let mut is_seen = (self.sql)
            .prepare_cached("SELECT 1 FROM seen WHERE event_ms = ? AND fingerprint = ?")?;
        let mut see = (self.sql).prepare_cached("INSERT INTO seen VALUES (?, ?, ?)")?;
        let mut keep = (self.sql).prepare_cached("INSERT INTO messages VALUES (NULL, ?, ?)")?;
        let closed_until = self.closed_until()?;
        let is_late = |start| closed_until.is_some_and(|until| start < until);
        let mut windows = BTreeMap::new();
        let mut admissions = Vec::with_capacity(batch.len());

        for datum in batch {
            // As in the fingerprint, an absent time is just before 1970.
            let event = (datum.event_time()).map_or(-1, |time| time.timestamp_millis());
            let fingerprint = datum.fingerprint();
            let fingerprint = &fingerprint.as_bytes()[..16];
            let start = match self.window.kind {
                Kind::Time => self.window.period(self.now),
                Kind::EventTime(_) => self.window.period(event),
                Kind::AfterFirst | Kind::Count => self.now,
            };
            let admission = match self.window.kind {
                _ if is_seen.exists((event, fingerprint))? => Admission::Duplicate,
                Kind::EventTime(late) if is_late(start) => Admission::Late(late),
                _ => Admission::Stored,
            };
            admissions.push(admission);
            if !matches!(admission, Admission::Stored | Admission::Late(Late::Keep)) {
                continue;
            }
            let mut open = match windows.remove(&start) {
                Some(open) => open,
                None => self.window_at(start)?,
            };
            see.execute((event, fingerprint, open.row))?;
            keep.execute((open.row, datum.encoded()))?;
            open.len += 1;
            if self.window.count.is_some_and(|count| open.len >= count) {
                let is_stored = admission == Admission::Stored;
                let cause = if is_stored { Cause::Count } else { Cause::Late };
                self.close(self.save(open)?, cause)?;
            } else {
                windows.insert(start, open);
            }
        }

        let by_event_time = matches!(self.window.kind, Kind::EventTime(_));
        for (start, open) in windows {
            let row = self.save(open)?;
            if by_event_time && is_late(start) {
                self.close(row, Cause::Late)?;
            }
        }
        if by_event_time && let Some(watermark) = batch.iter().filter_map(Datum::watermark).max() {
            self.pass(watermark.timestamp_millis())?;
        }
        Ok(Some(admissions))
    }

    /// The open window that takes messages at `start`, which is made if there is none.
    fn window_at(&self, start: Millis) -> Result<Open> {
        let end = (self.window.kind != Kind::Count).then(|| start + self.window.length);
        let find = |sql, params: &[&dyn ToSql]| {
            let mut query = self.sql.prepare_cached(sql)?;
            query.query_row(params, |row| row.try_into())
        };
        let found = match self.window.is_aligned() {
            true => find(
                "SELECT id, len FROM windows WHERE state = 'open' AND end_ms = ?",
                &[&end],
            ),
            false => find("SELECT id, len FROM windows WHERE state = 'open'", &[]),
        };
        let (row, len) = match found.optional()? {
            Some(found) => found,
            None => (self.begin(start, end)?, 0),
        };
        Ok(Open { row, len })
    }

    pub(super) fn begin(&self, start: Millis, end: Option<Millis>) -> Result<i64> {
        let sql =
            "INSERT INTO windows (state, start_ms, end_ms, touched_ms) VALUES ('open', ?, ?, ?)";
        self.change(sql, (start, end, self.now))?;
        Ok(self.sql.last_insert_rowid())
    }

    fn save(&self, open: Open) -> Result<i64> {
        let sql = "UPDATE windows SET len = ?, touched_ms = ? WHERE id = ?";
        self.change(sql, (open.len, self.now, open.row))?;
        Ok(open.row)
    }
}
