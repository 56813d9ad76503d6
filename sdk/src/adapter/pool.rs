use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, sync::Arc};

use async_trait::async_trait;
use futures_util::future::join_all;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::worker::Worker;
use super::worker_slot::{Factory, WorkerSlot};
use crate::delivery::KeyOrder;
use crate::{BoxError, Datum, Datums, OnPoison, Outcome, Outcomes, Response, SinkRequest, Sinker};

/// A sinker of `size` stateful [`Worker`]s, at least one, which run in parallel.
///
/// ```
/// use tokio::io::{AsyncWriteExt, BufWriter};
/// use udsink::{BoxError, Datum, Grouping, Worker};
///
/// struct Shard(BufWriter<tokio::fs::File>);
///
/// impl Worker for Shard {
///     async fn write(&mut self, datum: &Datum) -> Result<(), BoxError> {
///         Ok(self.0.write_all(&[datum.value(), b"\n"].concat()).await?)
///     }
///
///     async fn flush(&mut self) -> Result<(), BoxError> {
///         self.0.flush().await?;
///         Ok(self.0.get_ref().sync_data().await?)
///     }
/// }
///
/// let sink = udsink::pool(4, Grouping::Key, async |number| {
///     let mut options = tokio::fs::File::options();
///     let file = options.append(true).create(true).open(format!("shard-{number}")).await?;
///     Ok(Shard(BufWriter::new(file)))
/// });
/// ```
///
/// Pick it over [`each`](crate::each()) when a writer needs `&mut self`, or buffers. Its messages
/// are acknowledged after its flush, and a key's order is kept.
///
/// `factory` gets the worker's number, from 0. It is called when the worker is first needed, and
/// again after the worker has panicked or failed to flush. Its error fails that worker's messages.
/// If it keeps failing, it is called after a backoff of 50 ms to 2 s: round-robin passes that worker
/// over meanwhile, and messages that must go to it wait.
///
/// # Traps
///
/// - **A message may be written twice.** After a panic, the new worker is given what the old one
///   had not flushed, so that only the message to blame fails.
/// - **It does not retry.** [`layered`](crate::layered()) adds that, and a time-out.
pub fn pool<W, F, Fut>(size: usize, grouping: Grouping, factory: F) -> Pool<W>
where
    W: Worker,
    F: FnOnce(usize) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<W, BoxError>> + Send + 'static,
{
    let factory: Factory<W> = Arc::new(move |number| Box::pin(factory.clone()(number)));
    let slot = |number| Arc::new(WorkerSlot::new(number, factory.clone()));
    Pool {
        slots: (0..size.max(1)).map(slot).collect(),
        grouping,
        on_poison: OnPoison::default(),
        dealt: AtomicUsize::new(0),
    }
}

/// Which of a [`pool`]'s workers gets a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grouping {
    /// The same keys always go to the same worker, in every process with a pool of that size.
    /// Messages with no keys go round-robin.
    Key,
    /// Each worker in turn. Within a batch the same keys stay together, to keep their order.
    RoundRobin,
    /// Every worker. If one fails, the retry goes to all.
    All,
}

/// The sinker that [`pool`] makes.
#[must_use]
pub struct Pool<W> {
    slots: Vec<Arc<WorkerSlot<W>>>,
    grouping: Grouping,
    on_poison: OnPoison,
    dealt: AtomicUsize,
}

impl<W> Pool<W> {
    /// Chooses what becomes of poison.
    pub fn on_poison(mut self, policy: OnPoison) -> Self {
        self.on_poison = policy;
        self
    }

    /// The indices of each worker's messages.
    fn deal(&self, datums: &[Datum]) -> Vec<Vec<usize>> {
        let size = self.slots.len();
        if self.grouping == Grouping::All {
            return vec![(0..datums.len()).collect(); size];
        }
        let mut usable: Vec<_> = (0..size)
            .filter(|&number| !self.slots[number].is_backing_off())
            .collect();
        if usable.is_empty() {
            usable.extend(0..size);
        }
        let next = || usable[self.dealt.fetch_add(1, Ordering::Relaxed) % usable.len()];
        let mut homes = HashMap::new();
        let mut shares = vec![Vec::new(); size];
        for (index, datum) in datums.iter().enumerate() {
            let number = match datum.ordering_key() {
                None => next(),
                Some(key) if self.grouping == Grouping::Key => home(&key, size),
                Some(key) => *homes.entry(key).or_insert_with(next),
            };
            shares[number].push(index);
        }
        shares
    }
}

/// Workers may keep state on disk, so this must never change.
fn home(key: &[u8], size: usize) -> usize {
    let [a, b, c, d, ..]: [u8; 32] = Sha256::digest(key).into();
    u32::from_be_bytes([a, b, c, d]) as usize % size
}

#[async_trait]
impl<W: Worker> Sinker for Pool<W> {
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        crate::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        let context = datums.context().clone();
        let Ok(datums) = datums.collect().await else {
            return Outcomes::default();
        };
        let mut tasks = Vec::new();
        for (slot, indices) in self.slots.iter().zip(self.deal(&datums)) {
            if !indices.is_empty() {
                let share: Vec<_> = indices.iter().map(|&index| datums[index].clone()).collect();
                let (slot, context, policy) = (slot.clone(), context.clone(), self.on_poison);
                let task =
                    async move { slot.serve(&share, &context, policy).await }.in_current_span();
                tasks.push((indices, AbortOnDropHandle::new(tokio::spawn(task))));
            }
        }
        let mut outcomes = vec![Outcome::success(); datums.len()];
        for (indices, task) in tasks {
            let failed = |error| vec![Outcome::failure(error); indices.len()].into();
            let answers = task.await.unwrap_or_else(failed);
            for (index, outcome) in indices.into_iter().zip(answers) {
                outcomes[index].merge(outcome);
            }
        }
        KeyOrder::apply(&datums, outcomes)
    }

    async fn close_sink(&self) {
        join_all(self.slots.iter().map(|slot| slot.close())).await;
    }
}

impl<W> fmt::Debug for Pool<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("size", &self.slots.len())
            .field("grouping", &self.grouping)
            .field("on_poison", &self.on_poison)
            .finish_non_exhaustive()
    }
}
