use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::connector::{self, guarded, warn_throttled};
use crate::sinker::DynSinker;
use crate::{Context, Datum, ResponseType, Sinker};

const QUEUE_BYTES: u32 = 16 << 20;
/// What a queued batch costs beyond its datums. However small, it pins a buffer of the transport.
const BATCH_BYTES: usize = 4 << 10;

type Queued = (Context, Vec<Datum>, OwnedSemaphorePermit);

/// A branch behind a bounded queue. Its task ends when this is dropped and the queue is empty.
pub(super) struct BestEffort {
    sinker: Arc<DynSinker<'static>>,
    /// Made with the first batch, because there may be no runtime before.
    queue: OnceLock<mpsc::UnboundedSender<Queued>>,
    room: Arc<Semaphore>,
    missed: Arc<AtomicU64>,
}

impl BestEffort {
    pub(super) fn new(sinker: impl Sinker + Send + Sync + 'static) -> Self {
        Self {
            sinker: Arc::new(sinker),
            queue: OnceLock::new(),
            room: Arc::new(Semaphore::new(QUEUE_BYTES as usize)),
            missed: Arc::default(),
        }
    }

    pub(super) fn missed(&self) -> u64 {
        self.missed.load(Ordering::Relaxed)
    }

    pub(super) fn offer(&self, context: &Context, datums: Vec<Datum>) {
        let len = datums.len();
        let bytes: usize = datums
            .iter()
            .map(|datum| size_of::<Datum>() + datum.encoded().len())
            .sum();
        // A batch that is larger than the whole queue still gets through an empty one.
        let bytes = (bytes + BATCH_BYTES).min(QUEUE_BYTES as usize) as u32;
        let queue = self.queue.get_or_init(|| self.start());
        let room = self.room.clone().try_acquire_many_owned(bytes);
        if !room.is_ok_and(|room| queue.send((context.clone(), datums, room)).is_ok()) {
            miss(&self.missed, len, "its queue is full");
        }
    }

    fn start(&self) -> mpsc::UnboundedSender<Queued> {
        let (queue, mut batches) = mpsc::unbounded_channel::<Queued>();
        let (sinker, missed) = (self.sinker.clone(), self.missed.clone());
        tokio::spawn(async move {
            while let Some((context, datums, _room)) = batches.recv().await {
                let mut outcomes = guarded(&*sinker, &context, datums).await.to_vec();
                outcomes.retain(|outcome| {
                    use ResponseType::{Failure, FallBack, Nack};
                    matches!(outcome.response_type(), Failure | FallBack | Nack)
                });
                let error = outcomes.iter().find_map(|outcome| outcome.error());
                miss(&missed, outcomes.len(), error.unwrap_or("it refused them"));
            }
        });
        queue
    }
}

fn miss(missed: &AtomicU64, count: usize, reason: &str) {
    if count > 0 {
        let total = missed.fetch_add(count as u64, Ordering::Relaxed) + count as u64;
        let reason = connector::truncate(reason, 500);
        warn_throttled!(count, total, reason, "a best-effort branch missed messages");
        connector::count("udsink_best_effort_missed_total", &[], count);
    }
}
