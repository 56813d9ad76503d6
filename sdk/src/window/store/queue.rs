//! The queue of closed windows.

use std::time::Duration;

use rusqlite::{OptionalExtension, Result, Row};

use super::{closing::StoredCause, tx::Tx};
use crate::window::clock::{Millis, millis};
use crate::window::{rule::Cause, status::Status};

/// A closed window, at one try.
#[derive(Debug)]
pub(in crate::window) struct Due {
    pub(in crate::window) row: i64,
    pub(in crate::window) id: String,
    pub(in crate::window) start: Millis,
    pub(in crate::window) end: Millis,
    pub(in crate::window) cause: Cause,
    pub(in crate::window) len: u64,
    pub(in crate::window) attempt: u32,
}

pub(in crate::window) enum Step {
    Deliver(Due),
    Tidied,
    WaitUntil(Millis),
}

pub(in crate::window) enum Verdict {
    Delivered,
    Failed(String),
    SetAside(String),
}

impl Tx<'_> {
    pub(in crate::window) fn next_step(&self) -> Result<Step> {
        self.close_due()?;
        if self.tidy()? {
            return Ok(Step::Tidied);
        }
        let sql =
            "SELECT windows.id, format('%s-%012d', store.id, number), start_ms, end_ms, cause,
                   len, attempts, retry_ms FROM windows, store
                   WHERE state = 'closed' ORDER BY number LIMIT 1";
        let first = self.sql.prepare_cached(sql)?.query_row([], read_due);
        let mut retry = None;
        if let Some((due, time)) = first.optional()? {
            // A wait beyond the longest comes from other settings, or a clock that was set back.
            let longest = millis(self.options.backoff.longest);
            retry = time.filter(|time| (1..=longest).contains(&time.saturating_sub(self.now)));
            if retry.is_none() {
                // Beforehand, so that a window that kills the process is backed off too.
                let sql = "UPDATE windows SET attempts = ?, retry_ms = ? WHERE id = ?";
                self.change(sql, (due.attempt, self.retry_time(&due), due.row))?;
                return Ok(Step::Deliver(due));
            }
        }
        let times = [retry, self.next_forgetting()?, self.next_closing()?];
        let next = times.into_iter().flatten().min();
        Ok(Step::WaitUntil(next.unwrap_or(Millis::MAX)))
    }

    pub(in crate::window) fn settle(&self, due: &Due, verdict: &Verdict) -> Result<()> {
        let (state, retry, error) = match verdict {
            Verdict::Delivered => ("delivered", None, None),
            Verdict::Failed(error) => ("closed", Some(self.retry_time(due)), Some(error)),
            Verdict::SetAside(error) => ("set_aside", None, Some(error)),
        };
        let sql =
            "UPDATE windows SET state = ?, retry_ms = ?, error = ?, touched_ms = ? WHERE id = ?";
        self.change(sql, (state, retry, error, self.now, due.row))?;
        // A small window then needs no commit of its own for that.
        self.sweep().map(drop)
    }

    fn retry_time(&self, due: &Due) -> Millis {
        let wait = self.options.backoff.after(due.attempt);
        self.now.saturating_add(millis(wait))
    }

    /// Lets the first window be tried at once.
    pub(in crate::window) fn skip_backoff(&self) -> Result<()> {
        let sql = "UPDATE windows SET retry_ms = NULL WHERE state = 'closed' AND retry_ms NOT NULL";
        self.change(sql, []).map(drop)
    }

    pub(in crate::window) fn retry_set_aside(&self) -> Result<u64> {
        let sql = "UPDATE windows SET state = 'closed' WHERE state = 'set_aside'";
        Ok(self.change(sql, [])? as u64)
    }

    pub(in crate::window) fn status(&self) -> Result<Status> {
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
}

/// A window at its next try, and the time of that.
fn read_due(row: &Row<'_>) -> Result<(Due, Option<Millis>)> {
    let due = Due {
        row: row.get(0)?,
        id: row.get(1)?,
        start: row.get(2)?,
        end: row.get(3)?,
        cause: row.get::<_, StoredCause>(4)?.0,
        len: row.get(5)?,
        attempt: row.get::<_, u32>(6)?.saturating_add(1),
    };
    Ok((due, row.get(7)?))
}
