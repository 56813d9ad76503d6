//! Moving some messages of a closed window to one that is set aside.

use bytes::Bytes;
use rusqlite::{Error, Result};

use super::{record::split, tx::Tx};

/// What becomes of one stored message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Stay,
    SetAside,
    /// The converter says that it needs no write, so it is deleted.
    Skip,
}

impl Tx<'_> {
    /// Applies `fates` to the messages of the page that starts after the row `after`.
    ///
    /// `aside` is the window that takes those that are set aside. It is made when the first one is,
    /// and is returned for the next page.
    pub(crate) fn sort_out(
        &self,
        window: i64,
        mut after: i64,
        mut fates: &[Fate],
        mut aside: Option<i64>,
        reason: &str,
    ) -> Result<Option<i64>> {
        if aside.is_none() && fates.contains(&Fate::SetAside) {
            aside = Some(self.begin_set_aside(window, reason)?);
        }
        while !fates.is_empty() {
            let (row, messages) = self.record_after(window, after)?;
            let own;
            (own, fates) = fates
                .split_at_checked(messages.len())
                .ok_or(Error::InvalidQuery)?;
            let with = |wanted| -> Vec<&[u8]> {
                let pairs = messages.iter().zip(own);
                pairs
                    .filter(|pair| *pair.1 == wanted)
                    .map(|pair| &**pair.0)
                    .collect()
            };
            let staying = with(Fate::Stay);
            let moving = with(Fate::SetAside);
            if staying.len() < messages.len() {
                // Those that stay keep the record's row, and so their place in the window.
                self.change("DELETE FROM messages WHERE id = ?", [row])?;
                self.write_record(Some(row), window, &staying)?;
                aside.map_or(Ok(()), |aside| self.write_record(None, aside, &moving))?;
            }
            let sql = "UPDATE windows SET len = len + ? WHERE id = ?";
            self.change(sql, (staying.len() as i64 - messages.len() as i64, window))?;
            self.change(sql, (moving.len() as i64, aside))?;
            after = row;
        }
        Ok(aside)
    }

    fn record_after(&self, window: i64, after: i64) -> Result<(i64, Vec<Bytes>)> {
        let sql = "SELECT id, requests, splits FROM messages WHERE window_id = ? AND id > ?
                   ORDER BY id LIMIT 1";
        let mut query = self.sql.prepare_cached(sql)?;
        let (row, requests, splits): (i64, Vec<u8>, Vec<u8>) =
            query.query_row((window, after), |row| row.try_into())?;
        let mut messages = Vec::new();
        split(requests.into(), &splits, &mut messages)?;
        Ok((row, messages))
    }

    /// Makes an empty window with the period and the cause of `original`, and returns its row.
    fn begin_set_aside(&self, original: i64, reason: &str) -> Result<i64> {
        let sql = "INSERT INTO windows (state, start_ms, end_ms, cause, touched_ms, closed_ms, error)
                   SELECT 'set_aside', start_ms, end_ms, cause, ?1, ?1, ?2 FROM windows WHERE id = ?3";
        self.change(sql, (self.now, reason, original))?;
        let row = self.sql.last_insert_rowid();
        self.give_id(row)?;
        Ok(row)
    }
}
