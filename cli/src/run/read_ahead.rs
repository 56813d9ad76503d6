//! Gathers the next batch while the sink works on the one before.

use std::{hash::BuildHasher, mem, time::Duration};

use foldhash::{HashSet, quality::RandomState};
use tokio::{runtime::Handle, sync::watch, time::timeout};
use udsink::Datum;
use udsink_proto::MAX_FRAME_SIZE;

use crate::input::{self, Entry, Reader};

/// The most that a batch holds. Any one message fits.
const MAX_BYTES: usize = MAX_FRAME_SIZE;

#[derive(Default)]
pub(super) struct Batch {
    pub(super) datums: Vec<Datum>,
    /// The line of the input on which each message starts.
    pub(super) lines: Vec<u64>,
}

/// What has been read and not yet taken.
#[derive(Default)]
struct Next {
    batch: Batch,
    /// Whether the batch can take no more, so that the reader waits.
    is_full: bool,
    /// How the input ended, after this batch.
    end: Option<Result<(), input::Error>>,
}

/// It holds one batch, and at most one message more.
pub(super) struct ReadAhead(watch::Sender<Next>);

impl ReadAhead {
    /// Reads on a thread that nobody waits for, since a read from a pipe cannot be cancelled.
    pub(super) fn start(reader: Reader, batch_size: usize) -> Self {
        let next = watch::Sender::default();
        let runtime = Handle::current();
        let shared = next.clone();
        std::thread::spawn(move || {
            let end = gather(reader, batch_size, &shared, &runtime);
            shared.send_modify(|next| next.end = Some(end));
        });
        Self(next)
    }

    /// Waits for a message, and then for the batch to fill, for at most `patience`.
    ///
    /// A batch is never empty. The messages before a bad record come before its error.
    pub(super) async fn take(&self, patience: Duration) -> Result<Option<Batch>, input::Error> {
        let has_started = |next: &Next| !next.batch.lines.is_empty() || next.end.is_some();
        let is_complete = |next: &Next| next.is_full || next.end.is_some();
        until(&self.0, has_started).await;
        let _ = timeout(patience, until(&self.0, is_complete)).await;

        let mut taken = Ok(None);
        self.0.send_modify(|next| {
            next.is_full = false;
            taken = if next.batch.lines.is_empty() {
                next.end.replace(Ok(())).transpose().map(|_| None)
            } else {
                Ok(Some(mem::take(&mut next.batch)))
            };
        });
        taken
    }
}

async fn until(next: &watch::Sender<Next>, condition: impl FnMut(&Next) -> bool) {
    // This fails only once there is no sender, and `next` is one.
    let _ = next.subscribe().wait_for(condition).await;
}

fn gather(
    reader: Reader,
    batch_size: usize,
    shared: &watch::Sender<Next>,
    runtime: &Handle,
) -> Result<(), input::Error> {
    let hasher = RandomState::default();
    // Those of the batch that is being gathered. Two ids with one hash only end a batch early.
    let mut ids = HashSet::default();
    let mut bytes = 0;
    for entry in reader {
        let Entry { line, datum } = entry?;
        let id = hasher.hash_one(datum.id());
        let len = datum.encoded().len();

        let mut waiting = Some(datum);
        let mut is_full = false;
        while waiting.is_some() {
            shared.send_if_modified(|next| {
                let is_first = next.batch.lines.is_empty();
                if is_first {
                    ids.clear();
                    bytes = 0;
                }
                // The engine never puts an id in one batch twice.
                if is_first || (bytes + len <= MAX_BYTES && !ids.contains(&id)) {
                    ids.insert(id);
                    bytes += len;
                    next.batch.datums.extend(waiting.take());
                    next.batch.lines.push(line);
                }
                is_full = waiting.is_some() || next.batch.lines.len() == batch_size;
                next.is_full = is_full;
                is_first || is_full
            });
            if is_full {
                runtime.block_on(until(shared, |next| !next.is_full));
            }
        }
    }
    Ok(())
}
