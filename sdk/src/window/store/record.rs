//! A row of `messages`: a run of one window's requests, end to end, and where to split them.

use bytes::Bytes;
use rusqlite::{Error, Result, types::Type};

use super::tx::Tx;

/// The most bytes in a record of several messages. Reading one of them holds them all in memory.
const LIMIT: usize = 256 << 10;
/// About how many bytes of a window are read at a time.
const PAGE: usize = 1 << 20;

impl Tx<'_> {
    /// Appends requests to a window.
    pub(super) fn append(&self, window: i64, mut requests: &[&[u8]]) -> Result<()> {
        let sql = "INSERT INTO messages (window_id, requests, splits) VALUES (?, ?, ?)";
        while let [first, later @ ..] = requests {
            let (mut len, mut count, mut splits) = (first.len(), 1, Vec::new());
            for request in later {
                if len + request.len() > LIMIT {
                    break;
                }
                splits.extend((len as u32).to_le_bytes());
                (len, count) = (len + request.len(), count + 1);
            }
            match count {
                1 => self.change(sql, (window, first, splits))?,
                _ => self.change(sql, (window, requests[..count].concat(), splits))?,
            };
            requests = &requests[count..];
        }
        Ok(())
    }

    /// The next requests of a window after the row `after`, and the last row that they came from.
    pub(in crate::window) fn page(&self, window: i64, after: i64) -> Result<(Vec<Bytes>, i64)> {
        let sql = "SELECT id, requests, splits FROM messages WHERE window_id = ?1 AND id > ?2
                   AND (SELECT state FROM windows WHERE id = ?1) != 'delivered' ORDER BY id";
        let mut query = self.sql.prepare_cached(sql)?;
        let mut rows = query.query((window, after))?;
        let (mut page, mut last, mut bytes) = (Vec::new(), after, 0);
        while bytes + size_of_val(&*page) < PAGE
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

fn split(requests: Bytes, splits: &[u8], page: &mut Vec<Bytes>) -> Result<()> {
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
