//! The input, cut into batches as the engine cuts a source.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::io::{IsTerminal, Read as _, Seek};
use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use prost::Message as _;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{Instant, timeout_at};
use udsink::Datum;
use udsink_proto::MAX_FRAME_SIZE;

use crate::input::{self, Entry, Format, Reader};
use crate::terminal;

/// How long a batch waits to be filled from a pipe.
const PAUSE: Duration = Duration::from_millis(250);
/// The most that a batch holds, and the most that is read ahead of it. Any one message fits.
const MAX_BYTES: usize = MAX_FRAME_SIZE;

/// A message of the input, ready to be sent.
pub(super) struct Message {
    pub(super) line: u64,
    pub(super) datum: Datum,
}

impl From<Entry> for Message {
    fn from(Entry { line, request }: Entry) -> Self {
        let datum = Datum::decode(request.encode_to_vec().into()).expect("a request is a datum");
        Self { line, datum }
    }
}

type Read = Result<Message, input::Error>;

pub(super) struct Batches {
    name: String,
    entries: mpsc::Receiver<(Read, OwnedSemaphorePermit)>,
    /// What ended the last batch, and starts the next.
    held: Option<Read>,
    size: usize,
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
            held: None,
            size,
            metadata,
            typed: file.is_terminal(),
            entries: read_ahead(reader),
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
    pub(super) async fn next(&mut self) -> anyhow::Result<Option<Vec<Message>>> {
        let first = match self.held.take() {
            Some(read) => Some(read),
            None => self.entries.recv().await.map(|(read, _)| read),
        };
        let Some(first) = first.transpose().with_context(|| self.name.clone())? else {
            return Ok(None);
        };

        let deadline = Instant::now() + PAUSE;
        let mut bytes = first.datum.encoded().len();
        let mut ids = HashSet::from([first.datum.id().to_owned()]);
        let mut batch = vec![first];
        while batch.len() < self.size {
            let next = match self.metadata.is_file() {
                true => self.entries.recv().await,
                false => timeout_at(deadline, self.entries.recv())
                    .await
                    .unwrap_or(None),
            };
            let Some((read, room)) = next else { break };
            bytes += room.num_permits();
            match read {
                // The engine never puts an id in one batch twice.
                Ok(entry) if bytes <= MAX_BYTES && ids.insert(entry.datum.id().to_owned()) => {
                    batch.push(entry);
                }
                read => {
                    self.held = Some(read);
                    break;
                }
            }
        }
        Ok(Some(batch))
    }
}

/// Reads on a thread that nobody waits for, since a read from a pipe cannot be cancelled.
fn read_ahead(reader: Reader) -> mpsc::Receiver<(Read, OwnedSemaphorePermit)> {
    let (sender, entries) = mpsc::channel(1024);
    let (runtime, budget) = (Handle::current(), Arc::new(Semaphore::new(MAX_BYTES)));
    std::thread::spawn(move || {
        for read in reader {
            // Here, so that the sink does not wait for it between two batches.
            let read = read.map(Message::from);
            let bytes = read.as_ref().map_or(0, |entry| entry.datum.encoded().len());
            let room = runtime.block_on(budget.clone().acquire_many_owned(bytes as u32));
            if !room.is_ok_and(|room| sender.blocking_send((read, room)).is_ok()) {
                return;
            }
        }
    });
    entries
}
