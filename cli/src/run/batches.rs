//! The input, cut into batches as the engine cuts a source.

use std::fs::{File, Metadata};
use std::io::{IsTerminal, Read as _, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;

use super::read_ahead::{Batch, ReadAhead};
use crate::error::Failed;
use crate::input::{self, Format, Reader};

/// How long a batch waits to be filled from a pipe.
const PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Batches {
    name: String,
    /// `None` for stdin.
    path: Option<PathBuf>,
    ahead: ReadAhead,
    /// Whether the input is a terminal.
    pub(super) typed: bool,
    file: File,
    /// As it was at the start.
    metadata: Metadata,
}

impl Batches {
    pub(super) fn open(
        path: Option<&Path>,
        format: Option<Format>,
        size: usize,
    ) -> anyhow::Result<Self> {
        let (name, mut file) = input::open(path)?;
        let metadata = file.metadata()?;
        // The fallback sink may append to this very file, and then it would never end. A file
        // under /proc has a length of 0, whatever it holds.
        let limit = if metadata.is_file() && metadata.len() > 0 {
            metadata.len().saturating_sub(file.stream_position()?)
        } else {
            u64::MAX
        };
        let reader = Reader::new(file.try_clone()?.take(limit), format);
        Ok(Self {
            name,
            path: path
                .filter(|path| path.as_os_str() != "-")
                .map(Path::to_owned),
            metadata,
            typed: file.is_terminal(),
            ahead: ReadAhead::start(reader, size),
            file,
        })
    }

    /// Whether writing to `path` would destroy the input.
    pub(super) fn come_from(&self, path: &Path) -> bool {
        input::is_at(&self.metadata, path)
    }

    /// Fails if the input file may now hold messages that were not sent, so that a script does not
    /// go on to delete it.
    pub(super) fn check_unchanged(&self) -> anyhow::Result<()> {
        if !self.metadata.is_file() {
            return Ok(());
        }
        let now = self.file.metadata().with_context(|| self.name.clone())?;
        // The change time also moves when the file is renamed, which is how it is rotated.
        let stamp = |file: &Metadata| (file.len(), file.ctime(), file.ctime_nsec());
        let is_in_place = self.path.as_ref().is_none_or(|path| self.come_from(path));
        let change = if now.len() > self.metadata.len() {
            "grew"
        } else if stamp(&now) != stamp(&self.metadata) || !is_in_place {
            "was changed, moved or replaced"
        } else {
            return Ok(());
        };
        Err(Failed(format!(
            "{} {change} during the run, so keep it: it may hold messages that were not sent. \
             Before a run, move the file away from whatever writes to it",
            self.name
        ))
        .into())
    }

    /// The next batch, which is never empty. What came before a bad record is sent first.
    pub(super) async fn next(&self) -> anyhow::Result<Option<Batch>> {
        let patience = if self.metadata.is_file() {
            Duration::MAX
        } else {
            PAUSE
        };
        self.ahead
            .take(patience)
            .await
            .with_context(|| self.name.clone())
    }
}
