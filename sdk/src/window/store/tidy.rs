//! Deleting what has been delivered, in pieces, so that no batch waits long and the log stays small.

use rusqlite::Result;

use super::Tx;
use crate::window::{clock::Millis, rule::Kind};

/// How long a delivered window's fingerprints are kept.
const MEMORY: Millis = 3_600_000;
/// Messages are deleted in the order in which they lie on disk.
const MESSAGES_AT_ONCE: usize = 5000;
/// Each fingerprint may lie on a page of its own.
const FINGERPRINTS_AT_ONCE: usize = 1000;

impl Tx<'_> {
    /// Deletes some messages of a delivered window, unless there is none.
    pub(super) fn sweep(&self) -> Result<bool> {
        let sql = "SELECT id FROM windows WHERE state = 'delivered'";
        let Some(row) = self.value::<i64>(sql, [])? else {
            return Ok(false);
        };
        let sql = "DELETE FROM messages
                   WHERE id IN (SELECT id FROM messages WHERE window_id = ? ORDER BY id LIMIT ?)";
        if self.change(sql, (row, MESSAGES_AT_ONCE))? < MESSAGES_AT_ONCE {
            self.change("UPDATE windows SET state = 'swept' WHERE id = ?", [row])?;
        }
        Ok(true)
    }

    /// When the oldest fingerprints may go. Redeliveries follow a restart, so that counts anew.
    pub(super) fn next_forgetting(&self) -> Result<Option<Millis>> {
        let sql = "SELECT min(touched_ms) FROM windows WHERE state = 'swept'";
        let delivered: Option<Millis> = self.value(sql, [])?;
        Ok(delivered.map(|time| time.max(self.store.opened).saturating_add(MEMORY)))
    }

    /// Deletes some fingerprints of the window that was delivered first, unless there is none.
    pub(super) fn forget(&self) -> Result<bool> {
        let sql = "SELECT id FROM windows WHERE state = 'swept' ORDER BY touched_ms LIMIT 1";
        let Some(row) = self.value::<i64>(sql, [])? else {
            return Ok(false);
        };
        let sql = "DELETE FROM seen WHERE (event_ms, fingerprint)
                   IN (SELECT event_ms, fingerprint FROM seen WHERE window_id = ? LIMIT ?)";
        if self.change(sql, (row, FINGERPRINTS_AT_ONCE))? < FINGERPRINTS_AT_ONCE {
            self.change("DELETE FROM windows WHERE id = ?", [row])?;
        }
        Ok(true)
    }

    /// Whether the store is under its cap, after giving up what it can do without.
    pub(super) fn make_room(&self) -> Result<bool> {
        while self.disk_bytes()? >= self.store.options.disk_cap {
            if self.sweep()? || self.forget()? {
                continue;
            }
            // Only more messages would close these, so with no delivery to make room they give way.
            match self.window.kind {
                Kind::Count if self.window.idle.is_none() && !self.is_busy()? => {
                    self.close_all()?
                }
                Kind::EventTime(_) if !self.is_busy()? => self.close_earliest()?,
                _ => {}
            }
            return Ok(false);
        }
        Ok(true)
    }

    /// Free pages do not count, because they are used before the file grows.
    pub(super) fn disk_bytes(&self) -> Result<u64> {
        let sql = "SELECT (page_count - freelist_count) * page_size
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        Ok(self.value(sql, [])?.unwrap_or_default())
    }
}
