//! Putting a batch into windows.

use std::collections::{BTreeMap, btree_map::Entry};

use rusqlite::{OptionalExtension, Result, ToSql};
use udsink_core::Datum;

use super::{key::Key, tx::Tx};
use crate::clock::Millis;
use crate::rule::{Cause, Kind, Late};

/// A message that has passed the check.
pub(crate) struct Arrival {
    pub(crate) datum: Datum,
    pub(crate) event: Millis,
    pub(crate) key: Key,
}

/// What became of one message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admission {
    Stored,
    Duplicate,
    Late(Late),
}

/// A window that this batch adds to. It is written once, not for each message.
struct Open<'a> {
    row: i64,
    len: u64,
    bytes: u64,
    added: Vec<&'a [u8]>,
}

impl Tx<'_> {
    /// Stores the whole batch, or nothing of it if the store is at its cap.
    pub(crate) fn admit(&self, batch: &[Arrival]) -> Result<Option<Vec<Admission>>> {
        self.close_due()?;
        if self.disk_bytes()? >= self.options.disk_cap {
            return Ok(None);
        }
        self.fill_windows(batch).map(Some)
    }

    fn fill_windows(&self, batch: &[Arrival]) -> Result<Vec<Admission>> {
        let mut seen = self.seen();
        let closed_until = self.closed_until()?;
        let late_policy = |start| match self.window.kind {
            Kind::EventTime(late) if closed_until.is_some_and(|until| start < until) => Some(late),
            _ => None,
        };
        let mut windows = BTreeMap::new();
        let mut admissions = Vec::with_capacity(batch.len());

        for &Arrival {
            ref datum,
            event,
            key,
        } in batch
        {
            if seen.contains(&key)? {
                admissions.push(Admission::Duplicate);
                continue;
            }
            let start = match self.window.kind {
                Kind::Time => self.window.period(self.now),
                Kind::EventTime(_) => self.window.period(event),
                Kind::AfterFirst | Kind::Count => self.now,
            };
            let late = late_policy(start);
            if let Some(late @ (Late::Fallback | Late::Drop)) = late {
                admissions.push(Admission::Late(late));
                continue;
            }
            let open = match windows.entry(start) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(self.window_at(start)?),
            };
            seen.add(key, open.row);
            admissions.push(late.map_or(Admission::Stored, Admission::Late));
            open.added.push(datum.encoded());
            open.len += 1;
            open.bytes += datum.value().len() as u64;
            if let Some(cause) = self.window.filled_by(open.len, open.bytes) {
                let row = self.save(open)?;
                windows.remove(&start);
                self.close(row, late.map_or(cause, |_| Cause::Late))?;
            }
        }

        seen.save()?;
        for (start, open) in windows {
            let row = self.save(&open)?;
            if late_policy(start).is_some() {
                self.close(row, Cause::Late)?;
            }
        }
        Ok(admissions)
    }

    /// Closes what the highest believable watermark closes, and returns the highest other one.
    pub(crate) fn follow_watermarks(&self, watermarks: &[Millis]) -> Result<Option<Millis>> {
        let horizon = self.window.horizon(self.now);
        let all = watermarks.iter().copied();
        if let Some(believed) = all.clone().filter(|&time| time <= horizon).max() {
            self.pass(believed)?;
        }
        Ok(all.filter(|&time| time > horizon).max())
    }

    /// The open window that takes messages at `start`, which is made if there is none.
    fn window_at<'a>(&self, start: Millis) -> Result<Open<'a>> {
        let end = (self.window.kind != Kind::Count).then(|| start + self.window.length);
        let find = |sql, params: &[&dyn ToSql]| {
            let mut query = self.sql.prepare_cached(sql)?;
            query.query_row(params, |row| row.try_into())
        };
        let found = if self.window.is_aligned() {
            find(
                "SELECT id, len, bytes FROM windows WHERE state = 'open' AND end_ms = ?",
                &[&end],
            )
        } else {
            find(
                "SELECT id, len, bytes FROM windows WHERE state = 'open'",
                &[],
            )
        };
        let (row, len, bytes) = match found.optional()? {
            Some(found) => found,
            None => (self.begin(start, end)?, 0, 0),
        };
        Ok(Open {
            row,
            len,
            bytes,
            added: Vec::new(),
        })
    }

    fn save(&self, open: &Open<'_>) -> Result<i64> {
        self.append(open.row, &open.added)?;
        let sql = "UPDATE windows SET len = ?, bytes = ?, touched_ms = ? WHERE id = ?";
        self.change(sql, (open.len, open.bytes, self.now, open.row))?;
        Ok(open.row)
    }
}
