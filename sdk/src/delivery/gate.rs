//! Lets calls out, for all of a sinker's batches and streams.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::breaker::{Breaker, FailedCall};
use super::fault::{Fault, FaultKind};
use super::limit::Limit;
use super::metrics::Metrics;
use super::options::{Concurrency, Options};
use super::retry::Retry;

#[derive(Debug)]
pub(super) struct Gate {
    state: Mutex<State>,
    /// Batches queue for the service before they come here, so at most one waits on this.
    changed: Notify,
    retry: Option<Retry>,
    /// `None` for a sinker that asked for neither retries nor an adaptive limit.
    pub(super) metrics: Option<Metrics>,
}

#[derive(Debug)]
struct State {
    limit: Limit,
    breaker: Breaker,
    paused_until: Option<Instant>,
    in_flight: usize,
    is_probe_in_flight: bool,
    /// The number of the latest call to have started, and of the latest that stored something.
    latest: u64,
    latest_stored: u64,
    /// Why calls have been failing, since the last that did not.
    cause: Option<Fault>,
}

/// What one call showed of the destination.
#[derive(Debug, Default)]
pub(super) struct Report {
    /// It stored a message, or judged one.
    pub(super) is_answered: bool,
    pub(super) has_stored: bool,
    /// The first fault, with the call as the breaker sees it.
    pub(super) fault: Option<(Fault, FailedCall)>,
    pub(super) is_overloaded: bool,
    pub(super) is_throttled: bool,
    pub(super) retry_after: Option<Duration>,
    /// Whether the call's first message had failed before.
    pub(super) is_retry: bool,
}

impl Report {
    pub(super) fn add(&mut self, fault: &Fault, call: impl FnOnce() -> FailedCall) {
        self.is_overloaded |= fault.kind != FaultKind::Plain;
        if let FaultKind::Throttled { retry_after } = fault.kind {
            self.is_throttled = true;
            self.retry_after = self.retry_after.max(retry_after);
        }
        self.fault.get_or_insert_with(|| (fault.clone(), call()));
    }
}

impl Gate {
    pub(super) fn new(options: &Options) -> Self {
        let limit = match options.concurrency {
            Concurrency::PerBatch => Limit::fixed(usize::MAX),
            Concurrency::Fixed(limit) => Limit::fixed(limit),
            Concurrency::Adaptive(max) => Limit::adaptive(max),
        };
        Self {
            state: Mutex::new(State {
                limit,
                breaker: Breaker::default(),
                paused_until: None,
                in_flight: 0,
                is_probe_in_flight: false,
                latest: 0,
                latest_stored: 0,
                cause: None,
            }),
            changed: Notify::new(),
            retry: options.retry.clone(),
            metrics: (options.is_reactive()).then(|| Metrics::new(options.name.clone())),
        }
    }

    /// Waits until a call may start.
    pub(super) async fn admit(&self) -> Permit<'_> {
        loop {
            match self.try_admit() {
                Ok(permit) => return permit,
                Err(None) => self.changed.notified().await,
                Err(Some(time)) => drop(timeout_at(time, self.changed.notified()).await),
            }
        }
    }

    /// A refusal has the time at which to ask again, unless that depends on a call's end.
    fn try_admit(&self) -> Result<Permit<'_>, Option<Instant>> {
        let mut state = self.state();
        let next_probe = state.breaker.next_probe();
        let waits_for_probe = next_probe.is_some() && state.is_probe_in_flight;
        if state.in_flight >= state.limit.get() || waits_for_probe {
            return Err(None);
        }
        let mut probe = None;
        if let Some(time) = state.paused_until.max(next_probe) {
            let now = Instant::now();
            if now < time {
                return Err(Some(time));
            }
            state.paused_until = None;
            probe = next_probe.map(|_| now);
            state.is_probe_in_flight |= probe.is_some();
        }
        state.in_flight += 1;
        state.latest += 1;
        let (number, in_flight) = (state.latest, state.in_flight);
        state.limit.started(number, in_flight);
        Ok(Permit {
            gate: self,
            number,
            in_flight,
            probe,
            report: Report::default(),
        })
    }

    /// Whether a call that started no earlier than this one has stored something.
    pub(super) fn has_stored_since(&self, call: u64) -> bool {
        self.state().latest_stored >= call
    }

    pub(super) fn cause(&self) -> Option<Fault> {
        self.state().cause.clone()
    }

    pub(super) fn publish(&self) {
        if let Some(metrics) = &self.metrics {
            let state = self.state();
            let limit = Some(state.limit.get()).filter(|&limit| limit < usize::MAX);
            metrics.gauges(limit, state.in_flight, state.breaker.is_open());
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A slot for one call. Dropping it frees the slot, and hands in the report.
#[derive(Debug)]
pub(super) struct Permit<'a> {
    gate: &'a Gate,
    pub(super) number: u64,
    /// The calls under way when this one started, itself included.
    in_flight: usize,
    /// When it started, if it is the breaker's probe.
    probe: Option<Instant>,
    /// Left empty by a call that was never made, or was cancelled.
    pub(super) report: Report,
}

impl Permit<'_> {
    pub(super) fn is_probe(&self) -> bool {
        self.probe.is_some()
    }

    fn steer_limit(&self, state: &mut State) {
        let (report, in_flight) = (&self.report, self.in_flight.max(state.in_flight + 1));
        // A message that is refused again and again at a batch's quiet end says nothing of the load.
        let is_straggler = report.is_retry && in_flight < state.limit.get() / 2;
        if report.is_overloaded && !is_straggler {
            state.limit.overloaded(self.number, in_flight, state.latest);
        } else if report.is_answered && !report.is_overloaded {
            state.limit.succeeded(self.number);
        }
    }

    fn pause(&self, state: &mut State, retry: &Retry) {
        let report = &self.report;
        // With no lower limit to go to, the only way to slow down is to wait.
        let is_at_floor = report.is_throttled && !report.is_answered && state.limit.get() == 1;
        let pause = (report
            .retry_after
            .map(|wait| wait.min(retry.max_retry_after)))
        .or(is_at_floor.then_some(retry.first_backoff));
        if let Some(pause) = pause {
            state.paused_until = state.paused_until.max(Some(Instant::now() + pause));
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let (gate, report) = (self.gate, &self.report);
        let mut state = gate.state();
        state.in_flight -= 1;
        state.is_probe_in_flight &= !self.is_probe();
        let Some(metrics) = &gate.metrics else {
            drop(state);
            return gate.changed.notify_one();
        };
        if report.has_stored {
            state.latest_stored = state.latest_stored.max(self.number);
        }
        let (mut opened, mut closed) = (None, None);
        if let Some(retry) = &gate.retry {
            self.pause(&mut state, retry);
            if report.is_answered {
                closed = state.breaker.succeeded();
            } else if let Some((fault, call)) = &report.fault {
                let others = state.in_flight;
                opened = (state.breaker.failed(*call, self.probe, others, retry)).then_some(fault);
            }
            if report.is_answered || report.fault.is_some() {
                state.cause = report.fault.as_ref().map(|fault| fault.0.clone());
            }
        }
        match closed {
            Some(_) => state.limit.restart(),
            None => self.steer_limit(&mut state),
        }
        drop(state);
        gate.changed.notify_one();

        if report.is_throttled {
            metrics.throttled();
        }
        if let Some(fault) = opened {
            metrics.breaker_opened(fault.text());
        }
        if let Some(since) = closed {
            metrics.breaker_closed(since.elapsed());
        }
    }
}
