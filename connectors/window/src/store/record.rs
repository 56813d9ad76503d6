//! A record is a row of `messages`: some requests of one window, end to end, and where to split them.

use bytes::Bytes;
use rusqlite::{Error, Result, types::Type};

use super::tx::Tx;

/// The most bytes in a record of several messages. Reading one of them holds them all in memory.
const LIMIT: usize = 256 << 10;

impl Tx<'_> {
    /// Appends requests to a window.
    pub(super) fn append(&self, window: i64, mut requests: &[&[u8]]) -> Result<()> {
        while let [first, later @ ..] = requests {
            let mut len = first.len();
            let fits = |request: &&&[u8]| {
                len += request.len();
                len <= LIMIT
            };
            let record;
            (record, requests) = requests.split_at(1 + later.iter().take_while(fits).count());
            self.write_record(None, window, record)?;
        }
        Ok(())
    }

    /// Writes requests as one record, unless there are none. With no `row`, it becomes the last.
    pub(super) fn write_record(
        &self,
        row: Option<i64>,
        window: i64,
        requests: &[&[u8]],
    ) -> Result<()> {
        let sql = "INSERT INTO messages (id, window_id, requests, splits) VALUES (?, ?, ?, ?)";
        let mut end = 0;
        let mut splits = Vec::new();
        for pair in requests.windows(2) {
            end += pair[0].len() as u32;
            splits.extend(end.to_le_bytes());
        }
        match requests {
            [] => 0,
            [only] => self.change(sql, (row, window, only, splits))?,
            _ => self.change(sql, (row, window, requests.concat(), splits))?,
        };
        Ok(())
    }

    /// About `size` bytes of a window's requests, from whole records after the row `after`. It also
    /// returns the row of the last of those records.
    pub(crate) fn page(&self, window: i64, after: i64, size: usize) -> Result<(Vec<Bytes>, i64)> {
        let sql = "SELECT id, requests, splits FROM messages WHERE window_id = ?1 AND id > ?2
                   AND (SELECT state FROM windows WHERE id = ?1) != 'delivered' ORDER BY id";
        let mut query = self.sql.prepare_cached(sql)?;
        let mut rows = query.query((window, after))?;
        let mut page = Vec::new();
        let mut last = after;
        let mut bytes = 0;
        while bytes + size_of_val(&*page) < size
            && let Some(row) = rows.next()?
        {
            let (requests, splits): (Vec<u8>, Vec<u8>);
            (last, requests, splits) = row.try_into()?;
            bytes += requests.len();
            split(requests.into(), &splits, &mut page)?;
        }
        Ok((page, last))
    }
}

pub(super) fn split(requests: Bytes, splits: &[u8], page: &mut Vec<Bytes>) -> Result<()> {
    let mut start = 0;
    for &split in splits.as_chunks().0 {
        let end = u32::from_le_bytes(split) as usize;
        if !(start..=requests.len()).contains(&end) {
            let cause = "a split lies outside its record".into();
            return Err(Error::FromSqlConversionFailure(2, Type::Blob, cause));
        }
        page.push(requests.slice(start..end));
        start = end;
    }
    page.push(requests.slice(start..));
    Ok(())
}
