//! Runs the calls of one batch.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::OnceLock;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep_until};
use tower::{Layer, Service};

use super::gate::{Gate, Permit};
use super::ledger::{Answer, Ledger, Messages};
use super::options::{Concurrency, Options};
use super::subset::Subset;
use super::tries::Suspects;
use crate::error::panic;
use crate::{BoxError, Context, OnPoison, Outcome, Outcomes};

/// How an adapter puts some messages to its handler, and reads a reply of type `Reply`.
pub(crate) trait Calls<Reply>: Messages {
    type Request;
    type Results: AsRef<[Result<Outcome, BoxError>]>
        + IntoIterator<Item = Result<Outcome, BoxError>>;

    /// Only a part of one message may give an outcome in place of a request.
    fn request(&self, part: &Subset) -> Result<Self::Request, Outcome>;

    /// Exactly `len` results.
    fn results(&self, reply: Reply, len: usize) -> Self::Results;
}

/// A handler, and all that its batches and streams share.
pub(crate) struct Driver<S> {
    /// It is never cloned, because a rate limit cannot be. The lock is fair, so streams take turns.
    service: Mutex<S>,
    options: Options,
    /// Made at the first batch, when the options are final.
    gate: OnceLock<Gate>,
    suspects: Suspects,
}

impl<S> Driver<S> {
    pub(crate) fn new(service: S, chunk_len: usize, concurrency: Concurrency) -> Self {
        let options = Options {
            name: None,
            on_poison: OnPoison::default(),
            chunks: (chunk_len, usize::MAX),
            concurrency,
            is_ordered: true,
            retry: None,
        };
        Self::with(service, options)
    }

    fn with(service: S, options: Options) -> Self {
        Self {
            service: Mutex::new(service),
            options,
            gate: OnceLock::new(),
            suspects: Suspects::default(),
        }
    }

    pub(crate) fn options(&self) -> &Options {
        &self.options
    }

    pub(crate) fn options_mut(&mut self) -> &mut Options {
        self.gate.take();
        &mut self.options
    }

    pub(crate) fn layer<L: Layer<S>>(self, layer: L) -> Driver<L::Service> {
        Driver::with(layer.layer(self.service.into_inner()), self.options)
    }

    pub(crate) async fn service(&self) -> MutexGuard<'_, S> {
        self.service.lock().await
    }

    pub(crate) async fn deliver<M, R>(&self, messages: &M, context: &Context) -> Outcomes
    where
        S: Service<R, Error: Into<BoxError>>,
        M: Calls<S::Response, Request = R>,
    {
        let gate = self.gate.get_or_init(|| Gate::new(&self.options));
        // Declared first, so that it runs last, also when this future is dropped.
        let _gauges = PublishOnDrop(gate);
        let retries = self.options.retry.is_some();
        let mut ledger = Ledger::new(messages, &self.options, gate, &self.suspects);
        let mut running = FuturesUnordered::new();
        // Kept from one pass to the next, because it holds this batch's position in the line.
        let mut admission = pin!(self.admit(gate));
        let mut stopping = pin!(context.stopping());
        let mut is_stopping = false;
        loop {
            is_stopping = is_stopping || context.is_lost() || (retries && context.is_stopping());
            let is_over = is_stopping || ledger.hold.is_over();
            let has_call = !is_over && ledger.has_call();
            let next_due = ledger.queue.next_due().filter(|_| !is_over);
            if running.is_empty() && !has_call && next_due.is_none() {
                return ledger.finish(is_stopping);
            }
            let may_start = has_call && running.len() < self.options.width();
            if !may_start {
                admission.set(self.admit(gate));
            }
            let idle = async {
                gate.publish();
                if !retries || is_over {
                    return pending().await;
                }
                let deadline = ledger.hold.check(Instant::now());
                tokio::select! {
                    () = sleep_until(next_due.map_or(deadline, |due| due.min(deadline))) => {}
                    () = &mut stopping => {}
                }
                ledger.hold.check(Instant::now());
            };
            let (mut service, permit, readiness) = tokio::select! {
                biased;
                Some((call, answer)) = running.next() => {
                    ledger.record(call, answer);
                    continue;
                }
                admitted = &mut admission, if may_start => admitted,
                () = idle => continue,
            };
            admission.set(self.admit(gate));
            let is_late = context.is_lost() || (retries && context.is_stopping());
            let Some(call) = (!is_late).then(|| ledger.next_call(permit)).flatten() else {
                continue;
            };
            let sent = match (messages.request(&call.part), readiness) {
                (Err(outcome), _) => Err(Answer::Unsent(outcome)),
                (_, Err(error)) => Err(Answer::Error(error)),
                (Ok(request), Ok(())) => panic::catch_fn(|| service.call(request))
                    .map_err(|panic| Answer::Error(panic.into())),
            };
            drop(service);
            match sent {
                Err(answer) => ledger.record::<M::Results>(call, answer),
                Ok(reply) => running.push(async move {
                    let answer = match panic::catch(reply).await {
                        Ok(Ok(reply)) => Answer::Results(messages.results(reply, call.part.len())),
                        Ok(Err(error)) => Answer::Error(error.into()),
                        Err(panic) => Answer::Error(panic.into()),
                    };
                    (call, answer)
                }),
            }
        }
    }

    /// Waits for a slot, and then for the service, so that a rate limit holds no call under way.
    async fn admit<'a, R>(
        &'a self,
        gate: &'a Gate,
    ) -> (MutexGuard<'a, S>, Permit<'a>, Result<(), BoxError>)
    where
        S: Service<R, Error: Into<BoxError>>,
    {
        let mut service = self.service.lock().await;
        let permit = gate.admit().await;
        let ready = poll_fn(|cx| service.poll_ready(cx).map_err(Into::into));
        let readiness = panic::catch(ready)
            .await
            .unwrap_or_else(|panic| Err(panic.into()));
        (service, permit, readiness)
    }
}

struct PublishOnDrop<'a>(&'a Gate);

impl Drop for PublishOnDrop<'_> {
    fn drop(&mut self) {
        self.0.publish();
    }
}
