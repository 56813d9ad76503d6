//! The input, cut into batches as the engine cuts a source.

use std::fs::{File, Metadata};
use std::io::{IsTerminal, Read as _, Seek};
use std::{path::Path, time::Duration};

use anyhow::Context;

use super::read_ahead::{Batch, ReadAhead};
use crate::input::{self, Format, Reader};
use crate::terminal;

/// How long a batch waits to be filled from a pipe.
const PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Batches {
    name: String,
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
        let limit = match metadata.is_file() && metadata.len() > 0 {
            true => metadata.len().saturating_sub(file.stream_position()?),
            false => u64::MAX,
        };
        let reader = Reader::new(file.try_clone()?.take(limit), format);
        Ok(Self {
            name,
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

    /// Tells the user if the input file has grown, since it must then not be deleted.
    pub(super) fn note_growth(&self) {
        let now = self.file.metadata().map_or(0, |now| now.len());
        if self.metadata.is_file() && now > self.metadata.len() {
            terminal::note(format_args!(
                "{} grew during the run, and what was added has not been sent. If the fallback \
                 sink writes there, do not delete the file: it holds the new dead letters too",
                self.name
            ));
        }
    }

    /// The next batch, which is never empty. What came before a bad record is sent first.
    pub(super) async fn next(&self) -> anyhow::Result<Option<Batch>> {
        let patience = match self.metadata.is_file() {
            true => Duration::MAX,
            false => PAUSE,
        };
        (self.ahead.take(patience).await).with_context(|| self.name.clone())
    }
}
