use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::future::BoxFuture;
use tokio::time::{Instant, timeout_at};

use super::worker::Worker;
use crate::delivery::KeyOrder;
use crate::error::{describe, panic};
use crate::{BoxError, Context, Datum, OnPoison, Outcome, Outcomes, Retry};

pub(super) type Factory<W> =
    Arc<dyn Fn(usize) -> BoxFuture<'static, Result<W, BoxError>> + Send + Sync>;

/// A worker's slot in its pool, which outlives the worker.
pub(super) struct WorkerSlot<W> {
    number: usize,
    factory: Factory<W>,
    worker: tokio::sync::Mutex<Option<W>>,
    backoff: Mutex<Backoff>,
}

/// How the factory has been doing since it last worked.
#[derive(Default)]
struct Backoff {
    failures: u32,
    /// When it may be called again, and its last failure.
    until: Option<(Instant, Outcome)>,
}

/// One worker's part of a batch.
struct Share<'a> {
    datums: &'a [Datum],
    context: &'a Context,
    on_poison: OnPoison,
    order: KeyOrder,
}

impl Share<'_> {
    fn settle(&mut self, indices: impl IntoIterator<Item = usize>, outcome: &Outcome) {
        for index in indices {
            self.order
                .settle(index, &self.datums[index], outcome.clone());
        }
    }
}

impl<W> WorkerSlot<W> {
    /// Whether the factory keeps failing, and is not to be called yet.
    pub(super) fn is_backing_off(&self) -> bool {
        (self.backoff().until.as_ref()).is_some_and(|until| Instant::now() < until.0)
    }

    fn backoff(&self) -> MutexGuard<'_, Backoff> {
        self.backoff.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<W: Worker> WorkerSlot<W> {
    pub(super) fn new(number: usize, factory: Factory<W>) -> Self {
        Self {
            number,
            factory,
            worker: tokio::sync::Mutex::new(None),
            backoff: Mutex::default(),
        }
    }

    /// Writes and flushes a share of a batch.
    pub(super) async fn serve(
        &self,
        datums: &[Datum],
        context: &Context,
        on_poison: OnPoison,
    ) -> Outcomes {
        let mut worker = self.worker.lock().await;
        let mut share = Share {
            datums,
            context,
            on_poison,
            order: KeyOrder::new(datums.len()),
        };
        let mut rest = 0..datums.len();
        while !rest.is_empty() && !context.is_lost() {
            // The messages that a panic took with it are written once more, by themselves. Otherwise
            // they would fail on every retry too, and be diverted with the one that is to blame.
            let mut again = self
                .write(&mut worker, &mut rest, &mut share)
                .await
                .into_iter();
            if again.len() > 0 {
                let lost = self.write(&mut worker, &mut again, &mut share).await;
                let failure = Outcome::failure("the worker panicked before it had flushed this");
                share.settle(lost.into_iter().chain(again), &failure);
            }
        }
        share.order.finish()
    }

    pub(super) async fn close(&self) {
        let mut slot = self.worker.lock().await;
        let Some(mut worker) = slot.take() else {
            return;
        };
        match panic::catch(async { worker.close_worker().await }).await {
            Ok(()) => *slot = Some(worker),
            Err(panic) => tracing::warn!(worker = self.number, %panic, "a worker did not close"),
        }
    }

    /// Writes `indices` and flushes. If a write panics it stops there, and returns what was
    /// written and not flushed.
    async fn write(
        &self,
        slot: &mut Option<W>,
        indices: &mut impl Iterator<Item = usize>,
        share: &mut Share<'_>,
    ) -> Vec<usize> {
        // Out of its slot, so that a panic or a cancellation leaves no half-used worker there.
        let worker = match slot.take() {
            Some(worker) => Ok(worker),
            None => self.build(share.context).await,
        };
        let told = worker.and_then(|mut worker| {
            panic::catch_fn(|| worker.set_context(share.context)).map_err(Outcome::failure)?;
            Ok(worker)
        });
        let mut worker = match told {
            Ok(worker) => worker,
            Err(failure) => {
                share.settle(indices, &failure);
                return Vec::new();
            }
        };
        let mut written = Vec::new();
        for index in indices {
            let datum = &share.datums[index];
            if share.order.holds_back(index, datum) || share.context.is_lost() {
                continue;
            }
            match panic::catch(async { worker.write(datum).await }).await {
                Ok(Ok(())) => written.push(index),
                Ok(Err(error)) => share.settle([index], &share.on_poison.classify(datum, &*error)),
                Err(panic) => {
                    share.settle([index], &Outcome::failure(panic));
                    return written;
                }
            }
        }
        let flushed = attempt(async { worker.flush().await }).await;
        *slot = flushed.is_ok().then_some(worker);
        share.settle(written, &flushed.err().unwrap_or_default());
        Vec::new()
    }

    /// Waits out the backoff, since failing at once would only use up the engine's retries.
    async fn build(&self, context: &Context) -> Result<W, Outcome> {
        let until = self.backoff().until.clone();
        if let Some((time, failure)) = until
            && timeout_at(time, context.stopping()).await.is_ok()
        {
            return Err(failure);
        }
        let built = attempt(async { (self.factory)(self.number).await }).await;
        let mut backoff = self.backoff();
        match &built {
            Ok(_) => *backoff = Backoff::default(),
            Err(failure) => {
                // One failure may be chance, so the backoff starts at the second.
                let wait = Retry::default().delay(backoff.failures, self.number);
                backoff.until =
                    (backoff.failures > 0).then(|| (Instant::now() + wait, failure.clone()));
                backoff.failures = backoff.failures.saturating_add(1);
            }
        }
        built
    }
}

/// An error that is no single message's is never poison.
async fn attempt<T>(work: impl Future<Output = Result<T, BoxError>>) -> Result<T, Outcome> {
    let result = panic::catch(work).await.map_err(Outcome::failure)?;
    result.map_err(|error| Outcome::failure(describe(&*error)))
}
