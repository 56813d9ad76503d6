use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

/// Forgetting costs each file a sync of its directories, and a CSV file a reading.
const MAX_FILES: usize = 100_000;

/// The files whose directory entries this process has synced, and how far each was whole.
#[derive(Debug, Default)]
pub(super) struct Seen(Mutex<HashMap<PathBuf, Mark>>);

#[derive(Debug)]
pub(super) struct Mark {
    /// An inode's number alone is soon reused.
    identity: (u64, Option<SystemTime>),
    len: u64,
}

impl Mark {
    pub(super) fn new(file: &Metadata, len: u64) -> Self {
        let identity = (file.ino(), file.created().ok());
        Self { identity, len }
    }
}

impl Seen {
    /// Nothing, unless `file` is still the one that was at `path`.
    pub(super) fn checked_len(&self, path: &Path, file: &Metadata) -> Option<u64> {
        let now = Mark::new(file, file.len());
        let marks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let then = marks.get(path)?;
        (then.identity == now.identity && (1..=now.len).contains(&then.len)).then_some(then.len)
    }

    pub(super) fn insert(&self, path: PathBuf, mark: Mark) {
        let mut marks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        marks.insert(path, mark);
        if marks.len() > MAX_FILES {
            marks.clear();
        }
    }
}
