//! Delivers a batch: takes the step that is due, and waits when there is none.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::OnceLock;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::{MappedMutexGuard, Mutex};
use tokio::sync::{MutexGuard, Notify};
use tokio::time::{Instant, timeout_at};
use tower::{Layer, Service};

use super::batch::Batch;
use super::calls::{Calls, Messages};
use super::options::{Options, within};
use super::state::State;
use super::step::Step;
use super::subset::Subset;
use crate::error::{budget::Budget, panic};
use crate::{BoxError, Context, Outcome};

/// A handler, and all that its batches and streams share.
pub(crate) struct Driver<S> {
    /// It is never cloned, because a rate limit cannot be. A batch holds it while it waits for its
    /// turn. The lock is fair, so streams take turns.
    service: tokio::sync::Mutex<S>,
    pub(crate) options: Options,
    /// Made at the first batch, when the options are final.
    state: OnceLock<Mutex<State>>,
    call_ended: Notify,
}

/// What became of a batch's messages, in the order of its partitions.
pub(crate) struct Delivered {
    /// A message with none is behind one that failed.
    pub(crate) outcomes: Vec<Option<Outcome>>,
    pub(crate) has_stored: bool,
}

impl<S> Driver<S> {
    pub(crate) fn new(service: S, options: Options) -> Self {
        Self {
            service: tokio::sync::Mutex::new(service),
            options,
            state: OnceLock::new(),
            call_ended: Notify::new(),
        }
    }

    pub(crate) fn options_mut(&mut self) -> &mut Options {
        self.state.take();
        &mut self.options
    }

    pub(crate) fn service_mut(&mut self) -> &mut S {
        self.service.get_mut()
    }

    pub(crate) fn layer<L: Layer<S>>(self, layer: L) -> Driver<L::Service> {
        Driver::new(layer.layer(self.service.into_inner()), self.options)
    }

    fn state(&self) -> parking_lot::MutexGuard<'_, State> {
        let new = || Mutex::new(State::new(self.options.clone()));
        self.state.get_or_init(new).lock()
    }

    /// The sinker's budget for diverting, which is also the converter's.
    pub(crate) fn budget(&self) -> MappedMutexGuard<'_, Budget> {
        parking_lot::MutexGuard::map(self.state(), |state| &mut state.budget)
    }

    pub(crate) async fn deliver<M, R>(
        &self,
        messages: &dyn Messages,
        adapter: &M,
        context: &Context,
    ) -> Delivered
    where
        S: Service<R, Error: Into<BoxError>>,
        M: Calls<S::Response, Request = R>,
    {
        let batch = Batch::new(messages, &self.options, &mut self.state());
        let mut closing = Closing(batch, self);
        let batch = &mut closing.0;
        let mut now = batch.answered_at;
        let mut calls = FuturesUnordered::new();
        // Kept from one pass to the next, because it holds this batch's place in the line.
        let mut line = pin!(self.turn());
        let mut turn = None;
        let mut stopping = pin!(context.stopping());
        // A batch that arrives during a stop still gets the calls that need not wait.
        let mut is_stopping = false;
        loop {
            is_stopping |= context.is_lost();
            let call_ended = self.call_ended.notified();
            let step = batch.next_step(&mut self.state(), is_stopping, now);
            let wake_at = match (&step, turn.take()) {
                (Step::Done, _) => break,
                (Step::HandBack, _) => break batch.hand_back(&mut self.state(), is_stopping, now),
                (&Step::Divert(share), _) => {
                    batch.divert_share(share, &mut self.state(), now);
                    continue;
                }
                (&Step::Call(share), Some(service)) => {
                    let started = batch.start(share, &mut self.state(), now);
                    calls.extend(started.map(|call| self.call(service, adapter, call)));
                    continue;
                }
                (Step::Call(_), None) => Some(batch.deadline(&self.state(), now)),
                (&Step::Wait(time), _) => Some(time),
                (Step::Drain, _) => None,
            };
            let wants_turn = matches!(step, Step::Call(_));
            if !wants_turn {
                line.set(self.turn());
            }
            let idle = async {
                self.state().publish();
                match wake_at {
                    Some(time) => timeout_at(time, &mut stopping).await.is_ok(),
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                Some((number, answer)) = calls.next() => {
                    let mut results = None;
                    let answer = answer.map(|all| results.insert(all).as_mut());
                    now = Instant::now();
                    batch.record(number, answer, &mut self.state(), now);
                    self.call_ended.notify_waiters();
                    is_stopping |= context.is_stopping();
                    continue;
                }
                service = &mut line, if wants_turn => {
                    turn = Some(service);
                    line.set(self.turn());
                }
                has_stopped = idle => is_stopping |= has_stopped,
                () = call_ended, if matches!(step, Step::Wait(_)) => {}
            }
            now = Instant::now();
        }
        Delivered {
            outcomes: batch.finish(&mut self.state()),
            has_stored: batch.origin.has_stored(),
        }
    }

    /// Waits for the sinker's turn, and then for the service, so that a rate limit holds no call
    /// that is under way.
    async fn turn<R>(&self) -> Result<MutexGuard<'_, S>, BoxError>
    where
        S: Service<R, Error: Into<BoxError>>,
    {
        let mut service = self.service.lock().await;
        let mut is_ready = false;
        loop {
            let call_ended = self.call_ended.notified();
            let now = Instant::now();
            let turn = self.state().turn(now);
            match turn {
                None => call_ended.await,
                Some(time) if time > now => _ = timeout_at(time, call_ended).await,
                Some(_) if is_ready => return Ok(service),
                // The turn is checked again afterwards, since a pause may have begun.
                Some(_) => {
                    self.ready(&mut service, now).await?;
                    is_ready = true;
                }
            }
        }
    }

    async fn ready<R>(&self, service: &mut S, mut polled_at: Instant) -> Result<(), BoxError>
    where
        S: Service<R, Error: Into<BoxError>>,
    {
        let mut is_first_poll = true;
        let ready = poll_fn(|cx| {
            if !std::mem::take(&mut is_first_poll) {
                let now = Instant::now();
                self.state().overall.waited.for_service += now - polled_at;
                polled_at = now;
            }
            service.poll_ready(cx).map_err(Into::into)
        });
        let ready = within(self.options.timeout, panic::catch(ready)).await;
        ready
            .map_err(|_| "the service was not ready within the time that `.timeout(..)` sets")??
    }

    /// Calls the service at once, and gives a future of the call's number and its answer.
    fn call<'a, M, R>(
        &self,
        service: Result<MutexGuard<'_, S>, BoxError>,
        adapter: &'a M,
        (number, part): (u64, Subset),
    ) -> impl Future<Output = (u64, Result<M::Results, BoxError>)> + use<'a, S, M, R>
    where
        S: Service<R, Error: Into<BoxError>>,
        M: Calls<S::Response, Request = R>,
    {
        let timeout = self.options.timeout;
        let sent = service.and_then(|mut service| {
            let request = adapter.request(&part)?;
            Ok(panic::catch_fn(|| service.call(request))?)
        });
        async move {
            let answer = async {
                let reply = within(timeout, panic::catch(sent?)).await??;
                Ok(adapter.results(reply.map_err(Into::into)?, &part))
            };
            (number, answer.await)
        }
    }
}

/// Closes a batch when it ends, also by being cancelled.
struct Closing<'a, S>(Batch<'a>, &'a Driver<S>);

impl<S> Drop for Closing<'_, S> {
    fn drop(&mut self) {
        let Self(batch, driver) = self;
        let mut state = driver.state();
        batch.close(&mut state);
        state.publish();
        driver.call_ended.notify_waiters();
    }
}
