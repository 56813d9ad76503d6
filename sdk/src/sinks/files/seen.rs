//! What this process remembers of the files that it has written.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

/// Forgetting costs each file a sync of its directories, and a CSV file a reading.
const MAX_BYTES: usize = 32 << 20;
/// What a file costs beyond its path and its header.
const OVERHEAD: usize = 192;

/// The files whose directory entries this process has synced, and how it left each.
#[derive(Debug, Default)]
pub(super) struct Seen(Mutex<Marks>);

#[derive(Debug, Default)]
struct Marks {
    by_path: HashMap<PathBuf, Mark>,
    bytes: usize,
}

#[derive(Debug)]
pub(super) struct Mark {
    identity: (u64, Option<SystemTime>),
    len: u64,
    header_row: Arc<[u8]>,
}

/// Nothing, unless the file is still the one that was at its path.
#[derive(Default)]
pub(super) struct Known {
    /// How far it was whole, unless it has shrunk since.
    pub(super) whole_len: Option<u64>,
    /// The header that it had, for when it has been emptied.
    pub(super) header_row: Arc<[u8]>,
}

impl Mark {
    pub(super) fn new(file: &Metadata, len: u64, header_row: Vec<u8>) -> Self {
        Self {
            identity: identity(file),
            len,
            header_row: header_row.into(),
        }
    }
}

impl Seen {
    pub(super) fn get(&self, path: &Path, file: &Metadata) -> Known {
        let marks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mark = marks.by_path.get(path);
        let mark = mark.filter(|mark| mark.identity == identity(file));
        mark.map_or_else(Known::default, |mark| Known {
            whole_len: (1..=file.len()).contains(&mark.len).then_some(mark.len),
            header_row: mark.header_row.clone(),
        })
    }

    pub(super) fn insert(&self, path: PathBuf, mark: Mark) {
        let mut marks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let path_len = path.as_os_str().len();
        let cost = |mark: &Mark| OVERHEAD + path_len + mark.header_row.len();
        marks.bytes += cost(&mark);
        marks.bytes -= marks.by_path.insert(path, mark).as_ref().map_or(0, cost);
        if marks.bytes > MAX_BYTES {
            *marks = Marks::default();
        }
    }
}

/// An inode's number alone is soon reused.
fn identity(file: &Metadata) -> (u64, Option<SystemTime>) {
    (file.ino(), file.created().ok())
}
