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
use crate::error::{describe, is_refusal, panic};
use crate::{BoxError, Context, Datum, Throttled, TimedOut};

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
        if !is_refusal(&*error) {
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
        let copy = || -> BoxError {
            match Throttled::is_in(error).then(|| Throttled::retry_after_in(error)) {
                Some(Some(wait)) => Throttled::new(&*text).retry_after(wait).into(),
                Some(None) => Throttled::new(&*text).into(),
                None if TimedOut::is_in(error) => TimedOut::new(&*text).into(),
                None => text.as_str().into(),
            }
        };
        for index in indices {
            self.fail(index, copy());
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
        (self.failed_at.lock()).is_some_and(|time| time.elapsed() < PASSED_OVER)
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
        if let Some(mut worker) = worker
            && let Err(error) = within(timeout, self.write_all(&mut worker, &mut share)).await
        {
            let open = Vec::from_iter((0..datums.len()).filter(|&at| share.results[at].is_none()));
            share.fail_all(open, &*error);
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

    async fn write_all(&self, slot: &mut Option<W>, share: &mut Share<'_>) {
        let mut rest = 0..share.datums.len();
        while !rest.is_empty() && !share.context.is_lost() {
            let Some((unflushed, index, panic)) = self.write(slot, &mut rest, share).await else {
                continue;
            };
            // The messages that a panic took with it are written once more, by themselves, so that
            // only the one that is to blame fails.
            let mut again = unflushed.into_iter();
            if again.len() > 0
                && let Some((lost, index, panic)) = self.write(slot, &mut again, share).await
            {
                share.fail_all(lost.into_iter().chain([index]).chain(again), &panic);
            }
            share.fail(index, panic.into());
        }
    }

    /// Writes `indices` and flushes. If a write panics it stops there, and returns what was written
    /// and not flushed, and the message that panicked.
    async fn write(
        &self,
        slot: &mut Option<W>,
        indices: &mut impl Iterator<Item = usize>,
        share: &mut Share<'_>,
    ) -> Option<(Vec<usize>, usize, panic::Panic)> {
        // Out of its slot, so that a panic or a time-out leaves no half-used worker there.
        let worker = match slot.take() {
            Some(worker) => Ok(worker),
            None => self.build().await,
        };
        let told = worker.and_then(|mut worker| {
            panic::catch_fn(|| worker.set_context(share.context))?;
            Ok(worker)
        });
        let mut worker = (told.map_err(|error| share.fail_all(&mut *indices, &*error))).ok()?;
        let mut written = Vec::new();
        while let Some(index) = indices.next() {
            if share.holds_back(index) || share.context.is_lost() {
                continue;
            }
            match panic::catch(async { worker.write(&share.datums[index]).await }).await {
                Ok(Ok(())) => written.push(index),
                // The rest of the share would only add to the load.
                Ok(Err(error)) if Throttled::is_in(&*error) && !is_refusal(&*error) => {
                    share.fail_all([index].into_iter().chain(&mut *indices), &*error);
                }
                Ok(Err(error)) => share.fail(index, error),
                Err(panic) => return Some((written, index, panic)),
            }
        }
        match attempt(async { worker.flush().await }).await {
            Ok(()) => {
                *slot = Some(worker);
                written
                    .into_iter()
                    .for_each(|index| share.results[index] = Some(Ok(())));
            }
            Err(error) => share.fail_all(written, &*error),
        }
        None
    }

    async fn build(&self) -> Result<W, BoxError> {
        let built = attempt(async { (self.factory)(self.number).await }).await;
        *self.failed_at.lock() = built.is_err().then(Instant::now);
        built
    }
}

async fn attempt<T>(work: impl Future<Output = Result<T, BoxError>>) -> Result<T, BoxError> {
    panic::catch(work).await?
}
