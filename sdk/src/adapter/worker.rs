use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::Mutex;

use crate::delivery::KeyOrder;
use crate::error::describe;
use crate::error::panic;
use crate::{BoxError, Datum, OnPoison, Outcome};

/// One member of a [`pool`](crate::pool()). Write both methods as `async fn`.
pub trait Worker: Send + 'static {
    /// Takes one message, which it may buffer.
    ///
    /// An error must leave nothing of the message behind. A [`Poison`](crate::Poison) error, which
    /// is what a converter's `?` gives, sends it to the fallback sink, and any other fails it.
    fn write(&mut self, datum: &Datum) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// Stores all that was written, which is only then acknowledged.
    ///
    /// An error fails all of that, and the worker is replaced, because its buffer is in doubt.
    fn flush(&mut self) -> impl Future<Output = Result<(), BoxError>> + Send;
}

pub(super) type Factory<W> =
    Arc<dyn Fn(usize) -> BoxFuture<'static, Result<W, BoxError>> + Send + Sync>;

/// A worker's slot in its pool, which outlives the worker.
pub(super) struct WorkerSlot<W> {
    number: usize,
    factory: Factory<W>,
    worker: Mutex<Option<W>>,
}

impl<W: Worker> WorkerSlot<W> {
    pub(super) fn new(number: usize, factory: Factory<W>) -> Self {
        Self {
            number,
            factory,
            worker: Mutex::new(None),
        }
    }

    /// Writes and flushes a share of a batch.
    pub(super) async fn serve(&self, datums: &[Datum], on_poison: OnPoison) -> crate::Outcomes {
        let mut worker = self.worker.lock().await;
        let mut order = KeyOrder::new(datums.len());
        let mut rest = 0..datums.len();
        while !rest.is_empty() {
            // The messages that a panic took with it get one more turn, by themselves. Otherwise
            // they would fail on every retry too, and be diverted with the one that is to blame.
            let mut lost = self
                .turn(&mut worker, datums, &mut rest, on_poison, &mut order)
                .await;
            if !lost.is_empty() {
                let mut again = std::mem::take(&mut lost).into_iter();
                lost = self
                    .turn(&mut worker, datums, &mut again, on_poison, &mut order)
                    .await;
                for index in lost.into_iter().chain(again) {
                    let failure =
                        Outcome::failure("the worker panicked before it had flushed this");
                    order.settle(index, &datums[index], failure);
                }
            }
        }
        order.finish()
    }

    /// Writes `indices` and flushes. If a write panics it stops there, and returns what was
    /// written and not flushed.
    async fn turn(
        &self,
        slot: &mut Option<W>,
        datums: &[Datum],
        indices: &mut impl Iterator<Item = usize>,
        on_poison: OnPoison,
        order: &mut KeyOrder,
    ) -> Vec<usize> {
        // Out of its slot, so that a panic or a cancellation leaves no half-used worker there.
        let worker = match slot.take() {
            Some(worker) => Ok(worker),
            None => attempt(async { (self.factory)(self.number).await }).await,
        };
        let mut worker = match worker {
            Ok(worker) => worker,
            Err(failure) => {
                indices.for_each(|index| order.settle(index, &datums[index], failure.clone()));
                return Vec::new();
            }
        };
        let mut written = Vec::new();
        for index in indices {
            let datum = &datums[index];
            if order.holds_back(index, datum) {
                continue;
            }
            match panic::catch(async { worker.write(datum).await }).await {
                Ok(Ok(())) => written.push(index),
                Ok(Err(error)) => order.settle(index, datum, on_poison.classify(datum, &*error)),
                Err(panic) => {
                    order.settle(index, datum, Outcome::failure(panic));
                    return written;
                }
            }
        }
        let flushed = attempt(async { worker.flush().await }).await;
        *slot = flushed.is_ok().then_some(worker);
        let outcome = flushed.err().unwrap_or_default();
        for index in written {
            order.settle(index, &datums[index], outcome.clone());
        }
        Vec::new()
    }
}

/// An error that is no single message's is never poison.
async fn attempt<T>(work: impl Future<Output = Result<T, BoxError>>) -> Result<T, Outcome> {
    let result = panic::catch(work).await.map_err(Outcome::failure)?;
    result.map_err(|error| Outcome::failure(describe(&*error)))
}
