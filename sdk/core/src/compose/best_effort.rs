use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::branch;
use crate::connector::StopHandle;
use crate::connector::{self, guarded, warn_throttled};
use crate::{BoxSinker, Context, Datum, Outcome, ResponseType};

const QUEUE_BYTES: u32 = 16 << 20;
/// What a queued batch, and each of its datums, costs beyond the encoded messages.
const BATCH_BYTES: usize = 256;
const DATUM_BYTES: usize = size_of::<Datum>() + 64;

enum Queued {
    Batch(Vec<Datum>, OwnedSemaphorePermit),
    /// Dropped when all before it has been sent.
    Mark(oneshot::Sender<()>),
}

/// A branch behind a bounded queue. Its task ends when this is dropped and the queue is empty.
pub(super) struct BestEffort {
    branch: Arc<Branch>,
    /// Made with the first batch, because there may be no runtime before.
    queue: OnceLock<mpsc::UnboundedSender<Queued>>,
    room: Arc<Semaphore>,
    stop: StopHandle,
}

struct Branch {
    sinker: BoxSinker,
    /// Its own, because the queue outlives the streams that fill it.
    context: Context,
    queued: AtomicU64,
    missed: AtomicU64,
}

impl BestEffort {
    pub(super) fn new(sinker: BoxSinker) -> Self {
        let (context, stop) = Context::stoppable();
        Self {
            branch: Arc::new(Branch {
                sinker,
                context,
                queued: AtomicU64::new(0),
                missed: AtomicU64::new(0),
            }),
            queue: OnceLock::new(),
            room: Arc::new(Semaphore::new(QUEUE_BYTES as usize)),
            stop,
        }
    }

    pub(super) fn missed(&self) -> u64 {
        self.branch.missed.load(Ordering::Relaxed)
    }

    pub(super) fn offer(&self, datums: &[Datum]) {
        if datums.is_empty() {
            return;
        }
        let bytes = datums
            .iter()
            .map(|datum| DATUM_BYTES + datum.encoded().len());
        // A batch that is larger than the whole queue still gets through an empty one.
        let bytes = (BATCH_BYTES + bytes.sum::<usize>()).min(QUEUE_BYTES as usize) as u32;
        let Ok(room) = self.room.clone().try_acquire_many_owned(bytes) else {
            return self.branch.miss(datums.len(), "its queue is full");
        };
        let mut copies = Vec::with_capacity(datums.len());
        // A datum pins the whole of the transport's buffer that it came in, and a copy does not.
        copies.extend(
            datums
                .iter()
                .flat_map(|datum| Datum::decode(Bytes::copy_from_slice(datum.encoded()))),
        );
        self.branch
            .queued
            .fetch_add(copies.len() as u64, Ordering::Relaxed);
        let queue = self.queue.get_or_init(|| self.start());
        if queue.send(Queued::Batch(copies, room)).is_err() {
            self.branch.miss(datums.len(), "its runtime has ended");
        }
    }

    /// Waits until what is queued now has been sent, and closes the sinker.
    pub(super) async fn close(&self) {
        if let Some(queue) = self.queue.get() {
            let (mark, reached) = oneshot::channel();
            let _ = queue.send(Queued::Mark(mark));
            let mut left = WarnIfCut(Some(&self.branch));
            let _ = reached.await;
            left.0 = None;
        }
        branch::close(&self.branch.sinker).await;
    }

    fn start(&self) -> mpsc::UnboundedSender<Queued> {
        let (queue, mut queued) = mpsc::unbounded_channel();
        let branch = self.branch.clone();
        tokio::spawn(async move {
            while let Some(next) = queued.recv().await {
                match next {
                    Queued::Batch(datums, _room) => branch.send(datums).await,
                    Queued::Mark(mark) => drop(mark),
                }
            }
        });
        queue
    }
}

impl Drop for BestEffort {
    fn drop(&mut self) {
        self.stop.stop();
    }
}

impl Branch {
    async fn send(&self, datums: Vec<Datum>) {
        use ResponseType::{Failure, FallBack, Nack};
        let outcomes = guarded(&self.sinker, &self.context, datums).await;
        self.queued
            .fetch_sub(outcomes.len() as u64, Ordering::Relaxed);
        let is_missed =
            |outcome: &&Outcome| matches!(outcome.response_type(), Failure | FallBack | Nack);
        let missed = outcomes.iter().filter(is_missed);
        // The text of a fallback's reason may quote the payload.
        let reason = missed
            .clone()
            .find_map(|outcome| outcome.error().or(outcome.reason_kind()));
        self.miss(missed.count(), reason.unwrap_or("it refused them"));
    }

    fn miss(&self, count: usize, reason: &str) {
        if count > 0 {
            let total = self.missed.fetch_add(count as u64, Ordering::Relaxed) + count as u64;
            let reason = connector::truncate(reason, 500);
            warn_throttled!(count, total, reason, "a best-effort branch missed messages");
            connector::count("udsink_best_effort_missed_total", &[], count);
        }
    }
}

/// Says what is left, if the stop deadline cuts the wait for the queue.
struct WarnIfCut<'a>(Option<&'a Branch>);

impl Drop for WarnIfCut<'_> {
    fn drop(&mut self) {
        if let Some(branch) = self.0 {
            let count = branch.queued.load(Ordering::Relaxed);
            tracing::warn!(
                count,
                "a best-effort branch still had messages queued at the deadline"
            );
        }
    }
}
