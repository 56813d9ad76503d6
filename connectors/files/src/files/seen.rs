//! What this process remembers of the files that it has written.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use lru::LruCache;
use parking_lot::Mutex;

/// If a file drops out of this cache, its next write syncs its directories again. A CSV file is also
/// read again from the start.
const MAX_BYTES: usize = 32 << 20;
/// What a file costs beyond its path and its header.
const OVERHEAD: usize = 192;

/// The files whose directory entries this process has synced, and how it left each.
pub(super) struct Seen(Mutex<Marks>);

struct Marks {
    by_path: LruCache<PathBuf, Mark>,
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
    pub(super) fn new() -> Self {
        let by_path = LruCache::unbounded();
        Self(Mutex::new(Marks { by_path, bytes: 0 }))
    }

    pub(super) fn get(&self, path: &Path, file: &Metadata) -> Known {
        let marks = self.0.lock();
        let mark = marks.by_path.peek(path);
        let mark = mark.filter(|mark| mark.identity == identity(file));
        mark.map_or_else(Known::default, |mark| Known {
            whole_len: (1..=file.len()).contains(&mark.len).then_some(mark.len),
            header_row: mark.header_row.clone(),
        })
    }

    pub(super) fn insert(&self, path: PathBuf, mark: Mark) {
        let cost =
            |path: &Path, mark: &Mark| OVERHEAD + path.as_os_str().len() + mark.header_row.len();
        let mut marks = self.0.lock();
        marks.bytes += cost(&path, &mark);
        if let Some((path, replaced)) = marks.by_path.push(path, mark) {
            marks.bytes -= cost(&path, &replaced);
        }
        while marks.bytes > MAX_BYTES
            && let Some((path, oldest)) = marks.by_path.pop_lru()
        {
            marks.bytes -= cost(&path, &oldest);
        }
    }
}

/// An inode's number alone is soon reused.
fn identity(file: &Metadata) -> (u64, Option<SystemTime>) {
    (file.ino(), file.created().ok())
}
