//! The queue of closed windows.

use std::time::Duration;

use rusqlite::{OptionalExtension, Result, Row};

use super::{closing::StoredCause, tx::Tx};
use crate::clock::{Millis, millis};
use crate::{rule::Cause, status::Status};

/// A closed window, at one try.
#[derive(Debug, Clone)]
pub(crate) struct Due {
    pub(crate) row: i64,
    pub(crate) id: String,
    pub(crate) start: Millis,
    pub(crate) end: Millis,
    pub(crate) cause: Cause,
    pub(crate) len: u64,
    pub(crate) attempt: u32,
    /// Whether an earlier try ended with an error.
    pub(crate) has_failed: bool,
}

pub(crate) enum Step {
    Deliver(Due),
    Tidied,
    WaitUntil(Millis),
}

pub(crate) enum Verdict {
    Delivered,
    Failed { error: String, wait: Duration },
    SetAside(String),
}

impl Tx<'_> {
    pub(crate) fn next_step(&self) -> Result<Step> {
        self.close_due()?;
        if self.tidy()? {
            return Ok(Step::Tidied);
        }
        let sql = "SELECT id, start_ms, end_ms, cause, len, attempts, error NOT NULL, retry_ms
                   FROM windows WHERE state = 'closed' ORDER BY number LIMIT 1";
        let first = self
            .sql
            .prepare_cached(sql)?
            .query_row([], |row| self.read_due(row));
        let mut retry = None;
        if let Some((due, time)) = first.optional()? {
            retry = time.filter(|&time| time > self.now);
            if retry.is_none() {
                // This is written before the try, so that a window that kills the process is backed
                // off too.
                let wait = self.options.backoff.wait(due.attempt, &due.id);
                let sql = "UPDATE windows SET attempts = ?, retry_ms = ? WHERE id = ?";
                self.change(sql, (due.attempt, self.after(wait), due.row))?;
                return Ok(Step::Deliver(due));
            }
        }
        let times = [retry, self.next_forgetting()?, self.next_closing()?];
        let next = times.into_iter().flatten().min();
        Ok(Step::WaitUntil(next.unwrap_or(Millis::MAX)))
    }

    pub(crate) fn settle(&self, due: &Due, verdict: &Verdict) -> Result<()> {
        let (state, retry, error) = match verdict {
            Verdict::Delivered => ("delivered", None, None),
            Verdict::Failed { error, wait } => ("closed", Some(self.after(*wait)), Some(error)),
            Verdict::SetAside(error) => ("set_aside", None, Some(error)),
        };
        let sql =
            "UPDATE windows SET state = ?, retry_ms = ?, error = ?, touched_ms = ? WHERE id = ?";
        self.change(sql, (state, retry, error, self.now, due.row))?;
        // A small window is deleted in this same commit.
        self.sweep().map(drop)
    }

    fn after(&self, wait: Duration) -> Millis {
        self.now.saturating_add(millis(wait))
    }

    /// Prepares the queue for a new process, which may have another program and other settings.
    pub(super) fn restart_queue(&self) -> Result<()> {
        let latest = self.after(self.options.backoff.longest);
        let sql = "UPDATE windows SET retry_ms = ?1 WHERE state = 'closed' AND retry_ms > ?1";
        self.change(sql, [latest])?;
        self.retry_set_aside().map(drop)
    }

    /// Lets the first window be tried at once.
    pub(crate) fn skip_backoff(&self) -> Result<()> {
        let sql = "UPDATE windows SET retry_ms = NULL WHERE state = 'closed' AND retry_ms NOT NULL";
        self.change(sql, []).map(drop)
    }

    pub(crate) fn retry_set_aside(&self) -> Result<u64> {
        let sql = "UPDATE windows SET state = 'closed' WHERE state = 'set_aside'";
        Ok(self.change(sql, [])? as u64)
    }

    /// Puts the windows that were set aside back in the queue, each due the longest backoff after
    /// its last try.
    pub(super) fn retry_set_aside_later(&self) -> Result<()> {
        let sql = "UPDATE windows SET state = 'closed', retry_ms = touched_ms + ?
                   WHERE state = 'set_aside'";
        self.change(sql, [millis(self.options.backoff.longest)])
            .map(drop)
    }

    pub(crate) fn status(&self) -> Result<Status> {
        self.close_due()?;
        let sql = "SELECT count(*) FILTER (WHERE state = 'open'),
                   count(*) FILTER (WHERE state = 'closed'),
                   count(*) FILTER (WHERE state = 'set_aside'), coalesce(sum(len), 0),
                   max(0, ? - min(closed_ms) FILTER (WHERE state = 'closed'))
                   FROM windows WHERE state IN ('open', 'closed', 'set_aside')";
        let mut query = self.sql.prepare_cached(sql)?;
        let (open, waiting, set_aside, messages, age) =
            query.query_row([self.now], |row| row.try_into())?;
        Ok(Status {
            open,
            waiting,
            set_aside,
            messages,
            disk_bytes: self.disk_bytes()?,
            oldest_waiting: Option::map(age, Duration::from_millis),
        })
    }

    /// A window at its next try, and the time of that try.
    fn read_due(&self, row: &Row<'_>) -> Result<(Due, Option<Millis>)> {
        let due = Due {
            row: row.get(0)?,
            id: self.window_id(row.get(0)?)?,
            start: row.get(1)?,
            end: row.get(2)?,
            cause: row.get::<_, StoredCause>(3)?.0,
            len: row.get(4)?,
            attempt: row.get::<_, u32>(5)?.saturating_add(1),
            has_failed: row.get(6)?,
        };
        Ok((due, row.get(7)?))
    }
}
