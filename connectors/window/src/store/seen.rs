//! The index that recognises a redelivery.
//!
//! A statement for each message would be a batch's largest cost. So a row holds a run: neighbouring
//! keys of one window, in order. Runs never overlap. A run counts only while its window still has a
//! row in `windows`, so deleting that row forgets all of the window's keys at once.

use std::collections::BTreeMap;

use rusqlite::{Error, OptionalExtension, Result, Row, types::Type};

use super::key::{Key, pack, unpack};
use super::tx::Tx;

/// The most keys in a run. A longer one might not fit in its page.
const RUN: usize = 16;

/// The index, and the keys that a batch adds to it.
pub(super) struct Seen<'a> {
    tx: &'a Tx<'a>,
    /// The new keys, each with the row of its window.
    added: BTreeMap<Key, i64>,
    /// Keys that rise all fall in one span, which is then read once.
    latest: Option<Span>,
}

/// A run and the gap after it, or else the gap before the first run.
#[derive(Default)]
struct Span {
    keys: Vec<Key>,
    window: Option<i64>,
    counts: bool,
    /// Where the next run starts.
    end: Option<Key>,
}

impl Span {
    fn covers(&self, key: &Key) -> bool {
        self.keys.first().is_none_or(|first| first <= key) && self.end.is_none_or(|end| *key < end)
    }
}

impl Seen<'_> {
    pub(super) fn contains(&mut self, key: &Key) -> Result<bool> {
        let span = match &self.latest {
            Some(span) if span.covers(key) => span,
            _ => self.latest.insert(self.tx.span_at(key)?),
        };
        Ok((span.counts && span.keys.binary_search(key).is_ok()) || self.added.contains_key(key))
    }

    pub(super) fn add(&mut self, key: Key, window: i64) {
        self.added.insert(key, window);
    }

    /// Writes what was added.
    pub(super) fn save(self) -> Result<()> {
        let mut added = self.added.into_iter().peekable();
        while let Some((first, window)) = added.next() {
            let mut span = self.tx.span_at(&first)?;
            // Another window's run is cut in two. If it has this key too, it no longer counts.
            if let Some(other) = span.window.filter(|&other| other != window) {
                let keys = std::mem::take(&mut span.keys);
                let before = &keys[..keys.partition_point(|key| *key < first)];
                let after = &keys[keys.partition_point(|key| *key <= first)..];
                if before.len() < keys.len() {
                    self.tx.write_runs(before, other)?;
                    self.tx.write_runs(after, other)?;
                    span.end = after.first().copied().or(span.end);
                }
            }
            let end = span.end;
            let joins = |next: &(Key, i64)| next.1 == window && end.is_none_or(|end| next.0 < end);
            span.keys.push(first);
            while let Some((key, _)) = added.next_if(joins) {
                span.keys.push(key);
            }
            span.keys.sort();
            self.tx.write_runs(&span.keys, window)?;
        }
        Ok(())
    }
}

impl Tx<'_> {
    pub(super) fn seen(&self) -> Seen<'_> {
        Seen {
            tx: self,
            added: BTreeMap::new(),
            latest: None,
        }
    }

    fn span_at(&self, key: &Key) -> Result<Span> {
        let sql = "SELECT event_ms, key, later_keys, window_id,
                   EXISTS (SELECT 1 FROM windows WHERE id = window_id) FROM seen
                   WHERE (event_ms, key) <= (?, ?) ORDER BY event_ms DESC, key DESC LIMIT 1";
        let read_run = |row: &Row<'_>| {
            Ok(Span {
                keys: unpack(first_key(row)?, row.get_ref(2)?.as_blob()?).ok_or_else(damaged)?,
                window: row.get(3)?,
                counts: row.get(4)?,
                end: None,
            })
        };
        let run = self
            .sql
            .prepare_cached(sql)?
            .query_row(key.columns(), read_run);
        let sql = "SELECT event_ms, key FROM seen
                   WHERE (event_ms, key) > (?, ?) ORDER BY event_ms, key LIMIT 1";
        let end = self
            .sql
            .prepare_cached(sql)?
            .query_row(key.columns(), first_key);
        Ok(Span {
            end: end.optional()?,
            ..run.optional()?.unwrap_or_default()
        })
    }

    /// Replaces the run that starts with the same key, if there is one.
    fn write_runs(&self, keys: &[Key], window: i64) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO seen VALUES (?, ?, ?, ?)";
        // Equal lengths leave each run room to grow.
        let len = keys.len().div_ceil(keys.len().div_ceil(RUN).max(1));
        keys.chunks(len.max(1)).try_for_each(|run| {
            let (event, key) = run[0].columns();
            self.change(sql, (event, key, window, pack(run))).map(drop)
        })
    }
}

fn first_key(row: &Row<'_>) -> Result<Key> {
    Key::from_columns(row.get(0)?, row.get_ref(1)?.as_blob()?).ok_or_else(damaged)
}

fn damaged() -> Error {
    Error::FromSqlConversionFailure(1, Type::Blob, "a run of keys is damaged".into())
}
