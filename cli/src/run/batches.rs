//! The input, cut into batches as the engine cuts a source.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::io::{IsTerminal, Read as _, Seek};
use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use prost::Message as _;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;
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
    /// The next batch so far, with its ids and its size.
    batch: Vec<Message>,
    ids: HashSet<String>,
    bytes: usize,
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
            batch: Vec::new(),
            ids: HashSet::new(),
            bytes: 0,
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
        if self.batch.is_empty() && !self.add_one().await {
            let error = self.held.take().transpose();
            return error.map(|_| None).with_context(|| self.name.clone());
        }
        match self.metadata.is_file() {
            true => self.fill().await,
            false => _ = timeout(PAUSE, self.fill()).await,
        }
        self.ids.clear();
        self.bytes = 0;
        Ok(Some(std::mem::take(&mut self.batch)))
    }

    /// Gathers the next batch, which may be done while the sink is busy. It is safe to cancel.
    pub(super) async fn fill(&mut self) {
        while self.batch.len() < self.size && self.add_one().await {}
    }

    /// Waits for a message, and says whether it could join the batch.
    async fn add_one(&mut self) -> bool {
        if self.held.is_none() {
            self.held = self.entries.recv().await.map(|(read, _)| read);
        }
        let fits = |datum: &Datum| {
            self.batch.is_empty() || self.bytes + datum.encoded().len() <= MAX_BYTES
        };
        match self.held.take() {
            // The engine never puts an id in one batch twice.
            Some(Ok(entry))
                if fits(&entry.datum) && self.ids.insert(entry.datum.id().to_owned()) =>
            {
                self.bytes += entry.datum.encoded().len();
                self.batch.push(entry);
                true
            }
            held => {
                self.held = held;
                false
            }
        }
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
