use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Params, Result};

use crate::{clock::Millis, options::Options, rule::Window};

/// One transaction, at one time.
pub(crate) struct Tx<'a> {
    pub(super) sql: &'a Connection,
    pub(super) window: &'a Window,
    pub(super) options: &'a Options,
    /// When this process opened the store.
    pub(super) opened: Millis,
    pub(super) now: Millis,
}

impl Tx<'_> {
    /// Returns the number of rows changed.
    pub(super) fn change(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.sql.prepare_cached(sql)?.execute(params)
    }

    /// The first value of the first row, unless there is no row or it is null.
    pub(super) fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        let mut query = self.sql.prepare_cached(sql)?;
        let value = query.query_row(params, |row| row.get(0)).optional()?;
        Ok(value.flatten())
    }

    /// Free pages do not count, because they are used before the file grows.
    pub(super) fn disk_bytes(&self) -> Result<u64> {
        let sql = "SELECT (page_count - freelist_count) * page_size
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        Ok(self.value(sql, [])?.unwrap_or_default())
    }
}
