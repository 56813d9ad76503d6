//! Delivers a batch: each partition's messages by themselves, and all at the same time.

use std::error::Error;
use std::sync::OnceLock;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::Mutex;
use tower::{Layer, Service};

use super::calls::{Calls, Partition};
use super::dispatch::dispatch;
use super::key_order::held_back;
use super::options::Options;
use super::partitions::Partitions;
use super::shared::Shared;
use crate::{BoxError, Context, Datum, Outcome};

/// About as long as the budget for diverting takes to allow one more message.
const BUDGET_WAIT: Duration = Duration::from_secs(1);

/// A handler, and all that its batches and streams share.
pub(crate) struct Driver<S> {
    /// It is never cloned, because a rate limit cannot be.
    service: Mutex<S>,
    options: Options,
    /// Made at the first batch, when the options are final.
    partitions: OnceLock<Partitions>,
}

impl<S> Driver<S> {
    pub(crate) fn new(service: S, options: Options) -> Self {
        Self {
            service: Mutex::new(service),
            options,
            partitions: OnceLock::new(),
        }
    }

    pub(crate) fn options(&self) -> &Options {
        &self.options
    }

    pub(crate) fn options_mut(&mut self) -> &mut Options {
        self.partitions.take();
        &mut self.options
    }

    pub(crate) fn service_mut(&mut self) -> &mut S {
        self.service.get_mut()
    }

    pub(crate) fn layer<L: Layer<S>>(self, layer: L) -> Driver<L::Service> {
        Driver::new(layer.layer(self.service.into_inner()), self.options)
    }

    fn partitions(&self) -> &Partitions {
        let new = || Partitions::new(Shared::new(self.options.clone()));
        self.partitions.get_or_init(new)
    }

    /// The outcome of a message that did not convert. It is an error if the budget for diverting
    /// made that a failure.
    #[cold]
    pub(crate) fn refuse(
        &self,
        datum: &Datum,
        error: &(dyn Error + 'static),
    ) -> Result<Outcome, Outcome> {
        self.partitions().unnamed.divert(datum, error)
    }

    /// Waits for the budget, so that the engine does not use up its retries in the meantime.
    pub(crate) async fn wait_for_budget(&self, context: &Context) {
        if self.options.retries {
            let wait = BUDGET_WAIT.min(self.options.retry.hold_limit);
            let _ = tokio::time::timeout(wait, context.stopping()).await;
        }
    }

    /// An outcome for each message of the partitions, in their order.
    pub(crate) async fn deliver<M, R>(
        &self,
        messages: &M,
        of_batch: &[Partition],
        context: &Context,
    ) -> Vec<Outcome>
    where
        S: Service<R, Error: Into<BoxError>>,
        M: Calls<S::Response, Request = R>,
    {
        let partitions = self.partitions();
        // Declared first, so that it runs last, also when this future is dropped.
        let _gauges = PublishOnDrop(partitions);
        let stored_before = partitions.shared.last_stored();
        let run = |partition| dispatch(&self.service, messages, partitions, partition, context);
        let outcomes = match of_batch {
            [only] => run(only).await,
            _ => join_all(of_batch.iter().map(run)).await.concat(),
        };
        if self.options.is_partitioned && partitions.shared.last_stored() > stored_before {
            partitions.unnamed.refill_budget();
        }
        let held_back = std::cell::LazyCell::new(held_back);
        let finish = |(index, outcome): (usize, Option<Outcome>)| {
            let mut outcome = outcome.unwrap_or_else(|| held_back.clone());
            // Here and not only at the server, because a wrapper may have changed the keys.
            outcome.keep_keys(|| messages.datum(index).keys());
            outcome
        };
        outcomes.into_iter().enumerate().map(finish).collect()
    }
}

struct PublishOnDrop<'a>(&'a Partitions);

impl Drop for PublishOnDrop<'_> {
    fn drop(&mut self) {
        self.0.unnamed.publish();
    }
}
