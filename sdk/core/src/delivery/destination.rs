//! Lets calls go to a destination in turn. All batches and streams share it.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::answer::{Fault, Report};
use super::destination_state::{Call, State, Status};
use super::options::Concurrency;
use super::shared::Shared;
use super::slots::Slot;
use crate::error::budget::Budget;
use crate::text::truncate;
use crate::{Datum, Outcome};

const NAME_LEN: usize = 200;

pub(super) struct Destination {
    pub(super) name: Option<Box<str>>,
    pub(super) shared: Arc<Shared>,
    /// Held while waiting for a turn. The lock is fair, so streams take turns.
    line: tokio::sync::Mutex<()>,
    call_ended: Notify,
    state: Mutex<State>,
}

impl Destination {
    pub(super) fn new(name: Option<&str>, shared: Arc<Shared>) -> Self {
        Self {
            name: name.map(|name| truncate(name, NAME_LEN).into()),
            line: tokio::sync::Mutex::new(()),
            call_ended: Notify::new(),
            state: Mutex::new(State::new(&shared.options)),
            shared,
        }
    }

    /// Waits until a call may start.
    pub(super) async fn admit(&self) -> Permit<'_> {
        let line = self.line.lock().await;
        let mut has_waited = false;
        let (mut permit, is_failing) = loop {
            let next_turn = {
                let (now, mut state) = (Instant::now(), self.state.lock());
                match state.next_turn(&self.shared) {
                    Some(time) if time <= now => {
                        let permit = self.permit(&mut state, has_waited, now);
                        break (permit, state.unanswered.is_some());
                    }
                    later => later,
                }
            };
            has_waited = true;
            match next_turn {
                Some(time) => _ = timeout_at(time, self.call_ended.notified()).await,
                None => self.call_ended.notified().await,
            }
        };
        drop(line);
        if let Some(slots) = &self.shared.slots {
            permit._slot = slots.take(is_failing).await;
        }
        permit
    }

    fn permit(&self, state: &mut State, has_waited: bool, now: Instant) -> Permit<'_> {
        let is_probe = state.breaker.is_open();
        state.is_probing |= is_probe;
        state.in_flight += 1;
        state.limit.start(state.in_flight, now);
        Permit {
            destination: self,
            _slot: Slot::default(),
            call: Call {
                is_probe,
                fills_limit: has_waited || state.limit.is_full(state.in_flight),
                number: 0,
                started: now,
                stored_before: 0,
            },
        }
    }

    pub(super) fn status(&self, now: Instant) -> Status {
        self.state.lock().status(&self.shared, now)
    }

    pub(super) fn call_size(&self) -> usize {
        self.state.lock().call_size.get()
    }

    pub(super) fn latency(&self) -> Option<Duration> {
        self.state.lock().limit.latency()
    }

    /// The number of calls in a row that had no answer.
    pub(super) fn failures(&self) -> u32 {
        self.state.lock().breaker.failures()
    }

    /// Why the latest call failed, if it did.
    pub(super) fn fault(&self) -> Option<Fault> {
        let state = self.state.lock();
        state.unanswered.as_ref().map(|latest| latest.1.clone())
    }

    /// How long a probe of a partition that is down may take. The whole stream waits for it, so
    /// most are short. Every second one gets twice as long, every fourth four times, and so on.
    pub(super) fn probe_time(&self) -> Duration {
        let state = self.state.lock();
        let doublings = state.breaker.probes().max(1).trailing_zeros().min(16);
        let usual = state.limit.latency().unwrap_or_default();
        usual + usual / 4 + Duration::from_millis(20 << doublings)
    }

    /// The outcome of a message that no retry will store. It is an error if the budget for
    /// diverting made that a failure.
    pub(super) fn divert(
        &self,
        datum: &Datum,
        error: &(dyn Error + 'static),
    ) -> Result<Outcome, Outcome> {
        let mut is_allowed = true;
        let outcome = self.shared.options.on_poison.apply(datum, error, |kind| {
            is_allowed = self.may_divert(kind);
            is_allowed
        });
        match is_allowed {
            true => Ok(outcome),
            false => Err(outcome),
        }
    }

    fn may_divert(&self, kind: &str) -> bool {
        let metrics = &self.shared.metrics;
        let take = |budget: &mut Budget, partition| {
            let was_spent = budget.is_spent();
            let is_allowed = budget.take(&metrics.sink, partition, kind);
            let change = isize::from(budget.is_spent()) - isize::from(was_spent);
            metrics.spent_budgets.add(change);
            is_allowed
        };
        let of_all = self.shared.budget_of_all.as_ref();
        take(&mut self.state.lock().budget, self.name.as_deref())
            && of_all.is_none_or(|budget| take(&mut budget.lock(), None))
    }

    pub(super) fn refill_budget(&self) {
        let refill = |budget: &mut Budget| {
            if budget.is_spent() {
                self.shared.metrics.spent_budgets.add(-1);
            }
            budget.refill();
        };
        refill(&mut self.state.lock().budget);
        if let Some(budget) = &self.shared.budget_of_all {
            refill(&mut budget.lock());
        }
    }

    /// Starts a check, if `held` permits are all that are out. It gives the last stored message.
    pub(super) fn start_check(self: &Arc<Self>, held: usize) -> Option<(Check, Option<Datum>)> {
        let mut state = self.state.lock();
        if state.in_flight > held || state.is_checking {
            return None;
        }
        state.is_checking = true;
        Some((Check(self.clone()), state.last_message.get()))
    }

    pub(super) fn is_healthy(&self) -> bool {
        let state = self.state.lock();
        state.unanswered.is_none() && state.last_stored > 0 && state.paused_until <= Instant::now()
    }

    pub(super) fn set_last_message(&self, datum: &Datum) {
        (self.state.lock().last_message).set(Some(datum), &self.shared.copied_bytes);
    }

    /// Lets go of the memory of a batch that has ended.
    pub(super) fn end_batch(&self) {
        (self.state.lock().last_message).copy(&self.shared.copied_bytes);
    }

    pub(super) fn publish(&self) {
        if cfg!(feature = "metrics") {
            let options = &self.shared.options;
            let has_one = !options.is_partitioned && options.concurrency != Concurrency::PerStream;
            let limit = has_one.then(|| self.state.lock().limit.value());
            self.shared.metrics.publish(limit);
        }
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        let (state, metrics) = (self.state.get_mut(), &self.shared.metrics);
        metrics.outages.add(-isize::from(state.breaker.is_outage()));
        (metrics.spent_budgets).add(-isize::from(state.budget.is_spent()));
        state.last_message.set(None, &self.shared.copied_bytes);
    }
}

/// Keeps other calls from starting at a destination, until it is dropped.
pub(super) struct Check(Arc<Destination>);

impl Drop for Check {
    fn drop(&mut self) {
        self.0.state.lock().is_checking = false;
        self.0.call_ended.notify_one();
    }
}

/// The right to make one call. Dropping it gives the turn to the next.
pub(super) struct Permit<'a> {
    destination: &'a Destination,
    _slot: Slot<'a>,
    pub(super) call: Call,
}

impl Permit<'_> {
    /// Whether the destination has asked for a pause, or gone down, since the permit was given.
    pub(super) fn is_outdated(&self, now: Instant) -> bool {
        let state = self.destination.state.lock();
        now < state.paused_until || (state.breaker.is_open() && !self.call.is_probe)
    }

    pub(super) fn start(&mut self, is_check: bool, now: Instant) {
        let shared = &self.destination.shared;
        (self.call.number, self.call.started) = (shared.next_number(), now);
        self.call.stored_before = shared.last_stored();
        shared.metrics.in_flight.add(1);
        self.destination.state.lock().has_checked = is_check;
    }

    /// Notes that the call stored something, before its other messages are judged by that.
    pub(super) fn stored(&self) {
        let mut state = self.destination.state.lock();
        state.last_stored = state.last_stored.max(self.call.number);
        self.destination.shared.stored(self.call.number);
    }

    /// Applies the call's answer to the destination.
    pub(super) fn finish(self, report: Report, now: Instant) {
        let Destination { shared, name, .. } = self.destination;
        let mut state = self.destination.state.lock();
        state.record(&self.call, report, shared, name.as_deref(), now);
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.destination.state.lock();
        state.in_flight -= 1;
        state.is_probing &= !self.call.is_probe;
        drop(state);
        if self.call.number > 0 {
            self.destination.shared.metrics.in_flight.add(-1);
        }
        self.destination.call_ended.notify_one();
    }
}
