use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::file::{self, FOLDER, MAX_BYTES, Name};
use super::key::Key;

/// Looks up the reasons of one batch. It never fails: what it cannot read is not there.
#[derive(Debug)]
pub struct Reader {
    folder: PathBuf,
    /// Oldest first. A batch's reasons are nearly always in the newest few.
    unread: Vec<Name>,
    /// How many more bytes may be read, whatever has been put in the folder.
    budget: u64,
    reasons: HashMap<Key, String>,
}

impl Reader {
    /// Notes which files there are in the directory that holds the sinks' sockets.
    pub fn open(socket_dir: &Path) -> Self {
        let folder = socket_dir.join(FOLDER);
        Self {
            unread: file::list(&folder),
            folder,
            budget: 2 * MAX_BYTES as u64,
            reasons: HashMap::new(),
        }
    }

    /// Why the message was diverted, or else its last failure's text.
    pub fn get(&mut self, key: Key) -> Option<&str> {
        while !self.reasons.contains_key(&key) {
            let path = self.unread.pop()?.path(&self.folder);
            let mut bytes = Vec::new();
            let _ =
                File::open(path).and_then(|file| file.take(self.budget).read_to_end(&mut bytes));
            self.budget -= bytes.len() as u64;
            for (key, reason) in file::decode(&bytes) {
                self.reasons.entry(key).or_insert(reason);
            }
        }
        let reason = self.reasons.get(&key)?;
        (!reason.is_empty()).then_some(reason)
    }
}
