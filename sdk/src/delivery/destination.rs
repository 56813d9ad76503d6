//! What is known of a destination. It outlives batches, and all streams share it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::answer::{Fault, Report};
use super::breaker::Breaker;
use super::call_size::CallSize;
use super::last_message::LastMessage;
use super::limit::Limit;
use super::options::Concurrency;
use super::outage::Outage;
use super::shared::Shared;
use super::slots::Slot;
use crate::Datum;
use crate::error::budget::{Budget, report_spent};
use crate::text::truncate;

const NAME_LEN: usize = 200;

pub(super) struct Destination {
    pub(super) name: Option<Box<str>>,
    pub(super) shared: Arc<Shared>,
    /// Held while waiting for a turn. The lock is fair, so streams take turns.
    line: tokio::sync::Mutex<()>,
    call_ended: Notify,
    state: Mutex<State>,
}

struct State {
    limit: Limit,
    call_size: CallSize,
    breaker: Breaker,
    budget: Budget,
    paused_until: Instant,
    in_flight: usize,
    is_probing: bool,
    /// When the first call since the last answer failed, and why the latest did.
    unanswered: Option<(Instant, Fault)>,
    outage: Option<Outage>,
    /// The highest number of a call that stored something.
    last_stored: u64,
    last_message: LastMessage,
    /// Whether a check is under way. It runs alone, so that it cannot overwrite a later message.
    is_checking: bool,
    /// Whether the latest call was a check. The next is then not, since a check may never work.
    has_checked: bool,
}

/// What a batch needs to know of its destination, at one moment.
pub(super) struct Status {
    pub(super) unanswered_since: Option<Instant>,
    pub(super) last_stored: u64,
    pub(super) is_open: bool,
    pub(super) may_check: bool,
    pub(super) partition: Health,
}

/// Where a partition stands with `divert_after`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Health {
    Up,
    Failing,
    /// It has failed for long enough, but nothing shows that other partitions work.
    MaybeAllDown,
    /// It has failed for long enough while others work, so one more failure decides.
    LastChance,
    Down {
        may_probe: bool,
    },
}

impl Destination {
    pub(super) fn new(name: Option<&str>, shared: Arc<Shared>) -> Self {
        let now = Instant::now();
        let state = State {
            limit: Limit::new(&shared.options, now),
            call_size: CallSize::new(),
            breaker: Breaker::default(),
            budget: Budget::default(),
            paused_until: now,
            in_flight: 0,
            is_probing: false,
            unanswered: None,
            outage: None,
            last_stored: 0,
            last_message: LastMessage::default(),
            is_checking: false,
            has_checked: false,
        };
        Self {
            name: name.map(|name| truncate(name, NAME_LEN).into()),
            shared,
            line: tokio::sync::Mutex::new(()),
            call_ended: Notify::new(),
            state: Mutex::new(state),
        }
    }

    /// Waits until a call may start.
    pub(super) async fn admit(&self) -> Permit<'_> {
        let line = self.line.lock().await;
        let mut has_waited = false;
        let (mut permit, is_failing) = loop {
            let next_turn = {
                let (now, mut state) = (Instant::now(), self.state.lock());
                match self.next_turn(&state) {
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

    /// When the next call may start, or `None` if one must end first.
    fn next_turn(&self, state: &State) -> Option<Instant> {
        let has_slot = match &self.shared.slots {
            Some(slots) => slots.has_room_for(state.in_flight),
            None => state.in_flight < self.shared.options.max_calls(),
        };
        let (is_free, time) = match state.breaker.next_probe() {
            Some(time) => (!state.is_probing, time),
            None => (
                !state.limit.is_full(state.in_flight),
                state.limit.next_start(),
            ),
        };
        (has_slot && is_free && !state.is_checking).then(|| time.max(state.paused_until))
    }

    fn permit(&self, state: &mut State, has_waited: bool, now: Instant) -> Permit<'_> {
        let is_probe = state.breaker.is_open();
        state.is_probing |= is_probe;
        state.in_flight += 1;
        state.limit.start(state.in_flight, now);
        Permit {
            destination: self,
            _slot: Slot::default(),
            is_probe,
            fills_limit: has_waited || state.limit.is_full(state.in_flight),
            number: 0,
            started: now,
            stored_before: 0,
        }
    }

    pub(super) fn status(&self, now: Instant) -> Status {
        let mut state = self.state.lock();
        let (is_paused, last_stored) = (now < state.paused_until, self.shared.last_stored());
        let may_probe = self.next_turn(&state).is_some_and(|time| time <= now);
        let partition = match (&mut state.outage, self.shared.options.divert_after) {
            (Some(outage), Some(time)) if outage.has_lasted(time, now) => {
                if is_paused {
                    outage.continues_after(last_stored);
                }
                match (outage.is_alone(), outage.has_seen(last_stored)) {
                    (true, _) => Health::Down { may_probe },
                    (false, true) => Health::LastChance,
                    (false, false) => Health::MaybeAllDown,
                }
            }
            (Some(_), Some(_)) => Health::Failing,
            _ => Health::Up,
        };
        Status {
            unanswered_since: state.unanswered.as_ref().map(|first| first.0),
            last_stored: state.last_stored,
            is_open: state.breaker.is_open(),
            may_check: !state.has_checked,
            partition,
        }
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

    /// Whether the budget allows one more message to be diverted.
    pub(super) fn may_divert(&self, kind: &str) -> bool {
        let metrics = &self.shared.metrics;
        let take = |budget: &mut Budget, partition| {
            let (was_spent, is_allowed) = (budget.is_spent(), budget.take());
            let change = isize::from(budget.is_spent()) - isize::from(was_spent);
            metrics.spent_budgets.add(change);
            if change > 0 {
                report_spent(&metrics.sink, partition, kind, budget.limit());
            }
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
    is_probe: bool,
    fills_limit: bool,
    /// The call's number in the sink, or 0 before it starts.
    pub(super) number: u64,
    pub(super) started: Instant,
    /// The sink's last stored call when this one started.
    stored_before: u64,
}

impl Permit<'_> {
    pub(super) fn is_probe(&self) -> bool {
        self.is_probe
    }

    /// Whether the destination has asked for a pause, or gone down, since the permit was given.
    pub(super) fn is_outdated(&self, now: Instant) -> bool {
        let state = self.destination.state.lock();
        now < state.paused_until || (state.breaker.is_open() && !self.is_probe)
    }

    pub(super) fn start(&mut self, is_check: bool, now: Instant) {
        let shared = &self.destination.shared;
        (self.number, self.started) = (shared.next_number(), now);
        self.stored_before = shared.last_stored();
        shared.metrics.in_flight.add(1);
        self.destination.state.lock().has_checked = is_check;
    }

    /// Notes that the call stored something, before its other messages are judged by that.
    pub(super) fn stored(&self) {
        let mut state = self.destination.state.lock();
        state.last_stored = state.last_stored.max(self.number);
        self.destination.shared.stored(self.number);
    }

    /// Applies the call's answer to the destination.
    pub(super) fn finish(self, report: Report, now: Instant) {
        let Destination { shared, name, .. } = self.destination;
        let (retry, metrics) = (&shared.options.retry, &shared.metrics);
        let (took, state) = (now - self.started, &mut *self.destination.state.lock());
        let share = |messages| messages as f64 / report.len as f64;

        if report.is_answered {
            let taken = share(report.len - report.throttled);
            state.limit.succeeded(taken, took, self.fills_limit, now);
        }
        if report.throttled > 0 {
            metrics.throttled();
        }
        match (report.has_timed_out, report.len) {
            (true, 2..) => state.call_size.timed_out(report.len, took),
            (false, _) if report.stored > 0 => state.call_size.stored(report.len, took),
            _ => {}
        }
        // A probe goes out whatever the limit is, so its refusal says nothing about the limit.
        let refused = report.throttled + usize::from(report.has_timed_out && report.len == 1);
        if refused > 0 && !self.is_probe {
            let is_in_run = state.breaker.failures() >= 2;
            state.limit.refused(share(refused), is_in_run);
        }
        if let Some(wait) = report.retry_after {
            let until = now + wait.min(retry.max_retry_after);
            state.paused_until = state.paused_until.max(until);
        }

        if report.stored > 0 || (report.is_answered && !state.budget.is_spent()) {
            state.outage = None;
        }
        let Some(fault) = report.fault.filter(|_| !report.is_answered) else {
            state.unanswered = None;
            if let Some(lasted) = state.breaker.answered(now) {
                metrics.outage_ended(name.as_deref(), lasted);
                state.limit.restart();
            }
            return;
        };

        if self.number > state.last_stored {
            let new = || Outage::new(self.started, shared.started());
            (state.outage.get_or_insert_with(new)).continues_after(self.stored_before);
        }
        let is_down = (state.outage.as_ref().zip(shared.options.divert_after))
            .is_some_and(|(outage, time)| outage.is_alone() && outage.has_lasted(time, now));
        if is_down {
            state.breaker.open_for(now, retry, self.number);
        } else if shared.options.retries {
            let is_probe = self.is_probe && state.breaker.is_open();
            state.breaker.failed(is_probe, now, retry, self.number);
        }
        // While a call is under way, the destination may just be busy with it.
        if state.breaker.is_open() && state.in_flight == 1 {
            if report.throttled > 0 && !self.is_probe {
                state.limit.exhausted(now);
            }
            if state.breaker.becomes_outage(now) {
                metrics.outage_began(name.as_deref(), fault.text());
            }
        }
        let since = state.unanswered.as_ref().map_or(now, |first| first.0);
        state.unanswered = Some((since, fault));
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.destination.state.lock();
        state.in_flight -= 1;
        state.is_probing &= !self.is_probe;
        drop(state);
        if self.number > 0 {
            self.destination.shared.metrics.in_flight.add(-1);
        }
        self.destination.call_ended.notify_one();
    }
}
