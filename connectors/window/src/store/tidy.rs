//! Deleting what has been delivered, in pieces, so that no batch waits long and the log stays small.

use rusqlite::{OptionalExtension, Result};

use super::tx::Tx;
use crate::{clock::Millis, rule::Kind};

/// How long a delivered window's messages are still recognised.
const MEMORY: Millis = 3_600_000;
/// How many bytes one piece may read.
const READ_AT_ONCE: u64 = 16 << 20;
/// How many it may write to the log. Deleting a record writes its first page, and no other.
const WRITTEN_AT_ONCE: u64 = 256 << 10;
const DATABASE_PAGE: u64 = 4096;
/// About what a row takes besides its blobs.
const ROW: u64 = 32;
/// A purge reads every key, so it starts only when there is a forgotten key for this many others.
const LIVE_PER_DEAD: u64 = 8;

/// A row of `seen`, by its primary key.
type Position = (Millis, Vec<u8>);

impl Tx<'_> {
    /// Does one piece of the deleting that is due. Like the steps below, it returns whether there
    /// was anything to do.
    pub(super) fn tidy(&self) -> Result<bool> {
        let is_due = |time| time <= self.now;
        Ok(self.sweep()?
            || self.purge()?
            || (self.next_forgetting()?.is_some_and(is_due) && self.forget()?))
    }

    /// Deletes some messages of a delivered window.
    pub(super) fn sweep(&self) -> Result<bool> {
        let sql = "SELECT id FROM windows WHERE state = 'delivered'";
        let Some(window) = self.value::<i64>(sql, [])? else {
            return Ok(false);
        };
        let kept = self.first_kept(window)?;
        let sql = "DELETE FROM messages WHERE window_id = ? AND id < ?";
        self.change(sql, (window, kept.unwrap_or(i64::MAX)))?;
        if kept.is_none() {
            self.change("UPDATE windows SET state = 'swept' WHERE id = ?", [window])?;
        }
        Ok(true)
    }

    /// The first record of a window that is beyond what one piece may delete.
    fn first_kept(&self, window: i64) -> Result<Option<i64>> {
        let sql = "SELECT id, length(requests) FROM messages WHERE window_id = ? ORDER BY id";
        let mut query = self.sql.prepare_cached(sql)?;
        let mut rows = query.query([window])?;
        let mut read = 0;
        let mut written = 0;
        while let Some(row) = rows.next()? {
            let (id, len): (i64, u64) = row.try_into()?;
            if read >= READ_AT_ONCE || written >= WRITTEN_AT_ONCE {
                return Ok(Some(id));
            }
            read += len;
            written += (len + ROW).min(DATABASE_PAGE);
        }
        Ok(None)
    }

    /// When the keys of the oldest delivered window may be forgotten. A restart brings redeliveries,
    /// so the time starts again then.
    pub(super) fn next_forgetting(&self) -> Result<Option<Millis>> {
        let sql = "SELECT min(touched_ms) FROM windows WHERE state = 'swept'";
        let delivered: Option<Millis> = self.value(sql, [])?;
        Ok(delivered.map(|time| time.max(self.opened).saturating_add(MEMORY)))
    }

    /// Forgets the window that was delivered first. No purge may be under way.
    fn forget(&self) -> Result<bool> {
        let sql = "SELECT id FROM windows WHERE state = 'swept' ORDER BY touched_ms LIMIT 1";
        let Some(row) = self.value::<i64>(sql, [])? else {
            return Ok(false);
        };
        let sql = "UPDATE purge SET dead = dead + (SELECT len FROM windows WHERE id = ?)";
        self.change(sql, [row])?;
        self.change("DELETE FROM windows WHERE id = ?", [row])?;
        Ok(true)
    }

    /// Deletes some keys of forgotten windows, in their order on disk, unless there are too few.
    fn purge(&self) -> Result<bool> {
        let sql = "SELECT coalesce(next_event_ms, ?), coalesce(next_key, x'') FROM purge
                   WHERE next_key NOT NULL OR dead > live / ?";
        let mut query = self.sql.prepare_cached(sql)?;
        let due = query.query_row((Millis::MIN, LIVE_PER_DEAD), |row| row.try_into());
        let Some(start): Option<Position> = due.optional()? else {
            return Ok(false);
        };
        let next = self.first_unpurged(&start)?;
        let end = next.clone().unwrap_or((Millis::MAX, Vec::new()));
        let sql = "DELETE FROM seen WHERE (event_ms, key) >= (?, ?) AND (event_ms, key) < (?, ?)
                   AND NOT EXISTS (SELECT 1 FROM windows WHERE id = window_id)";
        self.change(sql, (start.0, start.1, end.0, end.1))?;
        match next {
            Some(next) => self.change("UPDATE purge SET next_event_ms = ?, next_key = ?", next)?,
            None => {
                let sql = "UPDATE purge SET dead = 0, next_event_ms = NULL, next_key = NULL,
                           live = (SELECT coalesce(sum(len), 0) FROM windows)";
                self.change(sql, [])?
            }
        };
        Ok(true)
    }

    /// The first run of keys that is beyond what one piece from `start` may delete.
    fn first_unpurged(&self, start: &Position) -> Result<Option<Position>> {
        let sql = "SELECT event_ms, key, length(key) + length(later_keys) FROM seen
                   WHERE (event_ms, key) >= (?, ?) ORDER BY event_ms, key";
        let mut query = self.sql.prepare_cached(sql)?;
        let mut rows = query.query((start.0, &start.1))?;
        let mut written = 0;
        while let Some(row) = rows.next()? {
            if written >= WRITTEN_AT_ONCE {
                return Ok(Some((row.get(0)?, row.get(1)?)));
            }
            written += row.get::<_, u64>(2)? + ROW;
        }
        Ok(None)
    }

    /// Makes room for a batch that does not fit, and returns whether it deleted anything.
    ///
    /// If there is nothing to delete and no window waits for the handler, it closes one early.
    /// Otherwise the source would be held up until that window's end, with the handler idle.
    pub(crate) fn make_room(&self) -> Result<bool> {
        if self.sweep()? || self.purge()? || self.forget()? {
            return Ok(true);
        }
        match self.window.kind {
            _ if self.is_busy()? => {}
            Kind::EventTime(_) => self.close_earliest()?,
            Kind::Time | Kind::AfterFirst | Kind::Count => self.close_all()?,
        }
        if !self.is_busy()? {
            // Only windows that were set aside are left, and what they met may have been an outage.
            // Without another try, the store would never take or deliver anything again.
            self.retry_set_aside_later()?;
        }
        Ok(false)
    }

    /// Whether a window waits to be delivered, or to be deleted after that.
    pub(crate) fn is_busy(&self) -> Result<bool> {
        self.close_due()?;
        let sql = "SELECT 1 FROM windows WHERE state IN ('closed', 'delivered')";
        Ok(self.value::<bool>(sql, [])?.is_some())
    }
}
