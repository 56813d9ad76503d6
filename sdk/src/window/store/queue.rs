//! The line of closed windows.

use std::collections::VecDeque;

use rusqlite::{OptionalExtension, Result, Row};

use super::{Tx, closing::StoredCause};
use crate::window::Cause;
use crate::window::clock::{Millis, millis};

/// About how many bytes of a window are read at a time.
const PAGE: usize = 1 << 20;

/// What a [`Windowed`](crate::window::Windowed) holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// Windows that still take messages.
    pub open: u64,
    /// Closed windows that are being delivered, or wait for that.
    pub waiting: u64,
    /// Poison windows.
    pub set_aside: u64,
    /// The messages in all of these.
    pub messages: u64,
    /// The bytes in use, which the disk cap limits.
    pub disk_bytes: u64,
}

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
        let forgetting = self.next_forgetting()?;
        if self.sweep()? || (forgetting.is_some_and(|time| time <= self.now) && self.forget()?) {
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
            let longest = millis(self.store.options.backoff.longest);
            retry = time.filter(|time| (1..=longest).contains(&time.saturating_sub(self.now)));
            if retry.is_none() {
                // Beforehand, so that a window that kills the process is backed off too.
                let sql = "UPDATE windows SET attempts = ?, retry_ms = ? WHERE id = ?";
                self.change(sql, (due.attempt, self.retry_time(&due), due.row))?;
                return Ok(Step::Deliver(due));
            }
        }
        let times = [retry, forgetting, self.next_closing()?];
        let next = times.into_iter().flatten().min();
        Ok(Step::WaitUntil(next.unwrap_or(Millis::MAX)))
    }

    pub(in crate::window) fn settle(&self, due: &Due, verdict: Verdict) -> Result<()> {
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
        let wait = self.store.options.backoff.after(due.attempt);
        self.now.saturating_add(millis(wait))
    }

    /// The next messages of a window after the row `after`, and the last one's row.
    pub(in crate::window) fn page(
        &self,
        window: i64,
        after: i64,
    ) -> Result<(VecDeque<Vec<u8>>, i64)> {
        let sql = "SELECT id, request FROM messages WHERE window_id = ?1 AND id > ?2
                   AND (SELECT state FROM windows WHERE id = ?1) != 'delivered' ORDER BY id";
        let mut query = self.sql.prepare_cached(sql)?;
        let mut rows = query.query((window, after))?;
        let (mut page, mut last, mut bytes) = (VecDeque::new(), after, 0);
        while bytes < PAGE
            && let Some(row) = rows.next()?
        {
            let request: Vec<u8>;
            (last, request) = row.try_into()?;
            bytes += request.len() + size_of_val(&request);
            page.push_back(request);
        }
        Ok((page, last))
    }

    /// Lets the first window in line be tried at once.
    pub(in crate::window) fn skip_backoff(&self) -> Result<()> {
        let sql = "UPDATE windows SET retry_ms = NULL WHERE state = 'closed' AND retry_ms NOT NULL";
        self.change(sql, []).map(drop)
    }

    pub(in crate::window) fn retry_set_aside(&self) -> Result<u64> {
        let sql = "UPDATE windows SET state = 'closed' WHERE state = 'set_aside'";
        Ok(self.change(sql, [])? as u64)
    }

    /// Whether a window waits to be delivered, or to be deleted after that.
    pub(in crate::window) fn is_busy(&self) -> Result<bool> {
        self.close_due()?;
        let sql = "SELECT 1 FROM windows WHERE state IN ('closed', 'delivered')";
        Ok(self.value::<bool>(sql, [])?.is_some())
    }

    pub(in crate::window) fn status(&self) -> Result<Status> {
        self.close_due()?;
        let sql = "SELECT count(*) FILTER (WHERE state = 'open'),
                   count(*) FILTER (WHERE state = 'closed'),
                   count(*) FILTER (WHERE state = 'set_aside'), coalesce(sum(len), 0)
                   FROM windows WHERE state IN ('open', 'closed', 'set_aside')";
        let (open, waiting, set_aside, messages) =
            self.sql.query_row(sql, [], |row| row.try_into())?;
        Ok(Status {
            open,
            waiting,
            set_aside,
            messages,
            disk_bytes: self.disk_bytes()?,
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
