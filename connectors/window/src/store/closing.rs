//! When windows close. Whatever reads or adds to the store closes the due ones first, so a window's
//! contents do not depend on how punctual a timer is.

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Params, Result};
use udsink_core::connector::warn_throttled;

use super::tx::Tx;
use crate::clock::{Millis, date};
use crate::rule::{Cause, Kind};

/// The most empty windows that one step of the clock or the watermark makes.
const EMPTY_LIMIT: i64 = 1000;

const CAUSES: [(Cause, &str); 6] = [
    (Cause::Time, "time"),
    (Cause::Count, "count"),
    (Cause::Bytes, "bytes"),
    (Cause::Idle, "idle"),
    (Cause::Late, "late"),
    (Cause::Flush, "flush"),
];

impl Tx<'_> {
    /// Windows that were opened under another rule cannot be filled or closed by this one.
    pub(super) fn adopt_rule(&self) -> Result<()> {
        let rule = self.window.stored();
        if self.value("SELECT rule FROM store", [])?.as_ref() != Some(&rule) {
            self.close_all()?;
            self.change("UPDATE store SET rule = ?, closed_until_ms = NULL", [rule])?;
            self.change("DELETE FROM cut_periods", [])?;
        }
        self.close_due()
    }

    /// The latest time of the clock that the undelivered windows have recorded.
    pub(super) fn latest_time(&self) -> Result<Option<Millis>> {
        let sql = "SELECT max(max(touched_ms, coalesce(closed_ms, touched_ms))) FROM windows
                   WHERE state IN ('open', 'closed', 'set_aside')";
        self.value(sql, [])
    }

    /// The clock was set back `by` this much. Every timer moves with it, and so fires no later.
    pub(super) fn follow_clock_back(&self, by: Millis) -> Result<()> {
        let sql = "UPDATE windows SET touched_ms = touched_ms - ?1, closed_ms = closed_ms - ?1,
                   retry_ms = retry_ms - ?1 WHERE state IN ('open', 'closed', 'set_aside')";
        self.change(sql, [by])?;
        match self.window.kind {
            // Its period cannot move, and has not begun by the new time.
            Kind::Time => self.close_each("start_ms > ?", [self.now], Cause::Flush),
            Kind::AfterFirst => {
                let sql = "UPDATE windows SET start_ms = start_ms - ?1, end_ms = end_ms - ?1
                           WHERE state = 'open'";
                self.change(sql, [by]).map(drop)
            }
            Kind::Count | Kind::EventTime(_) => Ok(()),
        }
    }

    pub(crate) fn close_all(&self) -> Result<()> {
        self.close_each("TRUE", [], Cause::Flush)
    }

    pub(super) fn close_earliest(&self) -> Result<()> {
        let earliest = "end_ms = (SELECT min(end_ms) FROM windows WHERE state = 'open')";
        self.close_each(earliest, [], Cause::Flush)
    }

    /// Closes what the clock closes.
    pub(super) fn close_due(&self) -> Result<()> {
        // After the clock was set far back, or a wrong watermark was believed, messages would be late
        // until the clock had caught up.
        let horizon = self.window.horizon(self.now);
        if let Some(until) = self.closed_until()?.filter(|&until| until > horizon) {
            let until = date(until);
            warn_throttled!(%until, "periods were closed far ahead of the clock, and are reopened");
            self.change("UPDATE store SET closed_until_ms = NULL", [])?;
        }
        match self.window.kind {
            Kind::Time => self.pass(self.now)?,
            Kind::AfterFirst => self.close_each("end_ms <= ?", [self.now], Cause::Time)?,
            Kind::Count | Kind::EventTime(_) => {}
        }
        self.window.idle.map_or(Ok(()), |idle| {
            self.close_each("touched_ms <= ?", [self.now - idle], Cause::Idle)
        })
    }

    /// When the clock will next close a window.
    pub(super) fn next_closing(&self) -> Result<Option<Millis>> {
        let by_end = match self.window.kind {
            Kind::Time => Some(self.window.period(self.now) + self.window.length),
            Kind::AfterFirst => self.first_end()?,
            Kind::Count | Kind::EventTime(_) => None,
        };
        let sql = "SELECT min(touched_ms) FROM windows WHERE state = 'open'";
        let touched: Option<Millis> = self.value(sql, [])?;
        let by_idling = touched
            .zip(self.window.idle)
            .map(|(time, idle)| time + idle);
        Ok(by_end.into_iter().chain(by_idling).min())
    }

    /// The end of the latest aligned period that the clock or the watermark has closed.
    pub(super) fn closed_until(&self) -> Result<Option<Millis>> {
        self.value("SELECT closed_until_ms FROM store", [])
    }

    /// Closes the aligned periods that have ended by `time`.
    pub(super) fn pass(&self, time: Millis) -> Result<()> {
        let before = self.closed_until()?;
        let until = self.window.period(time);
        if before.is_none_or(|before| before < until) {
            let first = self.first_end()?.map(|end| end - self.window.length);
            if let Some(from) = before.or(first).filter(|_| self.window.emit_empty) {
                self.fill_gaps(from, until)?;
            }
            self.change("DELETE FROM cut_periods WHERE end_ms <= ?", [until])?;
            self.change("UPDATE store SET closed_until_ms = ?", [until])?;
        }
        self.close_each("end_ms <= ?", [until], Cause::Time)
    }

    fn first_end(&self) -> Result<Option<Millis>> {
        self.value("SELECT min(end_ms) FROM windows WHERE state = 'open'", [])
    }

    /// Opens a window for each period that has had none.
    fn fill_gaps(&self, from: Millis, until: Millis) -> Result<()> {
        let length = self.window.length;
        let sql = "SELECT 1 FROM windows WHERE state = 'open' AND end_ms = ?1
                   UNION ALL SELECT 1 FROM cut_periods WHERE end_ms = ?1";
        for back in 0..((until - from) / length).min(EMPTY_LIMIT) {
            let end = until - back * length;
            if self.value::<bool>(sql, [end])?.is_none() {
                self.begin(end - length, Some(end))?;
            }
        }
        Ok(())
    }

    fn close_each(&self, condition: &str, params: impl Params, cause: Cause) -> Result<()> {
        // The `+` keeps SQLite from walking every open window just to avoid a sort.
        let sql =
            format!("SELECT id FROM windows WHERE state = 'open' AND {condition} ORDER BY +end_ms");
        let mut query = self.sql.prepare_cached(&sql)?;
        let rows: Result<Vec<i64>> = query.query_map(params, |row| row.get(0))?.collect();
        rows?.into_iter().try_for_each(|row| self.close(row, cause))
    }

    /// Opens a window, and returns its row.
    pub(super) fn begin(&self, start: Millis, end: Option<Millis>) -> Result<i64> {
        let sql =
            "INSERT INTO windows (state, start_ms, end_ms, touched_ms) VALUES ('open', ?, ?, ?)";
        self.change(sql, (start, end, self.now))?;
        Ok(self.sql.last_insert_rowid())
    }

    /// Puts a window at the end of the queue.
    pub(super) fn close(&self, row: i64, cause: Cause) -> Result<()> {
        if self.window.emit_empty && !matches!(cause, Cause::Time | Cause::Late) {
            let sql = "INSERT OR IGNORE INTO cut_periods
                       SELECT end_ms FROM windows WHERE id = ? AND end_ms NOT NULL";
            self.change(sql, [row])?;
        }
        let cause = CAUSES.iter().find(|known| known.0 == cause);
        let sql = "UPDATE windows SET state = 'closed', cause = ?1, closed_ms = ?2,
                   end_ms = coalesce(end_ms, max(start_ms, ?2)) WHERE id = ?3";
        self.change(sql, (cause.map(|known| known.1), self.now, row))?;
        self.give_id(row)
    }

    /// Gives a window the next number, which orders the queue, and the random end of its id.
    ///
    /// A copy of the store hands out the same numbers again, so a number alone is no unique name.
    pub(super) fn give_id(&self, row: i64) -> Result<()> {
        self.change("UPDATE store SET last_number = last_number + 1", [])?;
        let sql = "UPDATE windows SET number = (SELECT last_number FROM store),
                   id_suffix = '-' || lower(hex(randomblob(8))) WHERE id = ?";
        self.change(sql, [row]).map(drop)
    }

    /// The id that the handler sees.
    pub(crate) fn window_id(&self, row: i64) -> Result<String> {
        let sql = "SELECT format('%s-%012d%s', store.id, number, id_suffix) FROM windows, store
                   WHERE windows.id = ?";
        Ok(self.value(sql, [row])?.unwrap_or_default())
    }
}

/// Keeps rusqlite out of the public `Cause`'s traits.
pub(super) struct StoredCause(pub(super) Cause);

impl FromSql for StoredCause {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let name = value.as_str()?;
        let known = CAUSES.iter().find(|known| known.1 == name);
        known
            .map(|known| Self(known.0))
            .ok_or(FromSqlError::InvalidType)
    }
}
