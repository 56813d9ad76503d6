//! One worker's place in its pool, which outlives the worker.

use std::collections::HashSet;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::worker::Worker;
use crate::delivery::within;
use crate::error::{Split, describe, panic};
use crate::{BoxError, Context, Datum, ErrorClass, Throttled, TimedOut};

/// How long a worker that could not be built gets no messages that another can take.
const PASSED_OVER: Duration = Duration::from_secs(2);

pub(super) type Factory<W> =
    Arc<dyn Fn(usize) -> BoxFuture<'static, Result<W, BoxError>> + Send + Sync>;

pub(super) type Results = Vec<Result<(), BoxError>>;

pub(super) struct WorkerSlot<W> {
    number: usize,
    factory: Factory<W>,
    worker: tokio::sync::Mutex<Option<W>>,
    /// When the factory last failed, unless it has worked since.
    failed_at: Mutex<Option<Instant>>,
}

/// One worker's part of a call.
struct Share<'a> {
    datums: &'a [Datum],
    context: &'a Context,
    results: Vec<Option<Result<(), BoxError>>>,
    /// The keys whose later messages must not be written, because one has failed.
    failed_keys: HashSet<Vec<u8>>,
}

impl Share<'_> {
    fn fail(&mut self, index: usize, error: BoxError) {
        let class = ErrorClass::of(&*error);
        if class != ErrorClass::Poison && class != ErrorClass::Skip {
            self.failed_keys.extend(self.datums[index].ordering_key());
        }
        self.results[index] = Some(Err(error));
    }

    /// Fails messages for an error that is no single one's, and so is never poison.
    fn fail_all(
        &mut self,
        indices: impl IntoIterator<Item = usize>,
        error: &(dyn Error + 'static),
    ) {
        let text = describe(error);
        let class = ErrorClass::of(error);
        let retry_after = Throttled::retry_after_in(error).unwrap_or_default();
        for index in indices {
            let copy = match class {
                ErrorClass::Throttled => Throttled::new(&*text).retry_after(retry_after).into(),
                ErrorClass::TimedOut => TimedOut::new(&*text).into(),
                ErrorClass::Split => Split::new(&*text).into(),
                _ => text.as_str().into(),
            };
            self.fail(index, copy);
        }
    }

    fn holds_back(&self, index: usize) -> bool {
        let has_failed = |key| self.failed_keys.contains(&key);
        !self.failed_keys.is_empty() && self.datums[index].ordering_key().is_some_and(has_failed)
    }
}

impl<W: Worker> WorkerSlot<W> {
    pub(super) fn new(number: usize, factory: Factory<W>) -> Self {
        Self {
            number,
            factory,
            worker: tokio::sync::Mutex::new(None),
            failed_at: Mutex::default(),
        }
    }

    pub(super) fn is_passed_over(&self) -> bool {
        let failed_at = *self.failed_at.lock();
        failed_at.is_some_and(|time| time.elapsed() < PASSED_OVER)
    }

    /// Writes and flushes a share of a call.
    pub(super) async fn serve(
        &self,
        datums: &[Datum],
        context: &Context,
        timeout: Option<Duration>,
    ) -> Results {
        let mut share = Share {
            datums,
            context,
            results: datums.iter().map(|_| None).collect(),
            failed_keys: HashSet::new(),
        };
        // Another stream may have the worker. Waiting for it is no part of the time-out.
        let worker = tokio::select! {
            biased;
            worker = self.worker.lock() => Some(worker),
            () = context.stopping() => None,
        };
        if let Some(mut worker) = worker {
            let written = within(timeout, attempt(self.write(&mut worker, &mut share))).await;
            if let Err(error) | Ok(Err(error)) = written {
                let open = (0..datums.len()).filter(|&index| share.results[index].is_none());
                share.fail_all(Vec::from_iter(open), &*error);
            }
        }
        let unsent = || Err("the worker was not given this message".into());
        let results = share.results.into_iter();
        results
            .map(|result| result.unwrap_or_else(unsent))
            .collect()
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

    /// After an error or a panic, nothing that was written counts, and the worker is dropped.
    async fn write(&self, slot: &mut Option<W>, share: &mut Share<'_>) -> Result<(), BoxError> {
        // Out of its slot, so that a panic or a time-out leaves no half-used worker there.
        let mut worker = match slot.take() {
            Some(worker) => worker,
            None => self.build().await?,
        };
        worker.set_context(share.context);
        let mut written = Vec::new();
        for (index, datum) in share.datums.iter().enumerate() {
            if share.holds_back(index) || share.context.is_lost() {
                continue;
            }
            match worker.write(datum).await {
                Ok(()) => written.push(index),
                // The rest of the share would only add to the load.
                Err(error) if Throttled::is_in(&*error) => {
                    share.fail_all(index..share.datums.len(), &*error);
                    break;
                }
                Err(error) => share.fail(index, error),
            }
        }
        worker.flush().await?;
        *slot = Some(worker);
        for index in written {
            share.results[index] = Some(Ok(()));
        }
        Ok(())
    }

    async fn build(&self) -> Result<W, BoxError> {
        let built = attempt(async { (self.factory)(self.number).await }).await;
        *self.failed_at.lock() = built.is_err().then(Instant::now);
        // No message is to blame for a factory's panic, so smaller calls would not help.
        built.map_err(|error| match ErrorClass::of(&*error) {
            ErrorClass::Split => describe(&*error).into(),
            _ => error,
        })
    }
}

async fn attempt<T>(work: impl Future<Output = Result<T, BoxError>>) -> Result<T, BoxError> {
    panic::catch(work).await?
}
