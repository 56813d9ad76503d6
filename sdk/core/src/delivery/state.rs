//! All that a sinker's batches and streams share.

use std::time::Duration;

use tokio::time::Instant;

use super::breaker::FAILURES;
use super::destination::Destination;
use super::options::{Concurrency, Options};
use super::overall::Overall;
use super::partitions::{Partitions, UNNAMED};
use super::report::{Call, Report};
use super::subset::Subset;
use super::tries::HandedBack;
use crate::error::budget::Budget;
use crate::telemetry::delivery::Metrics;
use crate::text::truncate;

const NAME_LEN: usize = 200;

pub(super) struct State {
    pub(super) options: Options,
    pub(super) metrics: Metrics,
    pub(super) partitions: Partitions,
    pub(super) overall: Overall,
    /// Any stored message fills it. It is also the converter's.
    pub(super) budget: Budget,
    pub(super) handed_back: HandedBack,
}

impl State {
    pub(super) fn new(options: Options) -> Self {
        let metrics = Metrics::new(options.name.clone());
        let mut state = Self {
            partitions: Partitions::default(),
            overall: Overall::new(&options, Instant::now()),
            budget: Budget::new(&metrics.sink),
            handed_back: HandedBack::new(),
            metrics,
            options,
        };
        state.acquire(None, Instant::now());
        state
    }

    /// The id of a partition's destination. The caller must release it.
    pub(super) fn acquire(&mut self, name: Option<&str>, now: Instant) -> u64 {
        self.partitions.acquire(name, now, || {
            let name = name.map(|name| truncate(name, NAME_LEN).into());
            Destination::new(name, &self.options, &self.budget)
        })
    }

    /// When the sinker may start its next call, or `None` if one must end first. Streams wait for
    /// this in turn. They wait for a partition's own turn apart, so that it holds up no other.
    pub(super) fn turn(&mut self, now: Instant) -> Option<Instant> {
        if self.options.is_partitioned {
            self.overall.turn(now)
        } else {
            self.partitions[UNNAMED].turn(now)
        }
    }

    pub(super) fn start_call(&mut self, id: u64, share: usize, part: Subset, now: Instant) -> Call {
        let destination = &mut self.partitions[id];
        let call = Call {
            number: self.overall.calls_started + 1,
            destination: id,
            share,
            part,
            started: now,
            is_probe: destination.breaker.open.is_some(),
            is_to_failing: destination.outage.is_some(),
            fills_limit: destination.limit.start(now),
            fills_overall: self.overall.limit.start(now),
        };
        destination.is_probing |= call.is_probe;
        self.overall.calls_started += 1;
        self.overall.calls_to_failing += usize::from(call.is_to_failing);
        call
    }

    /// Gives a call's turn to the next, whether it was answered or cancelled.
    pub(super) fn end_call(&mut self, call: &Call) {
        let destination = &mut self.partitions[call.destination];
        destination.limit.in_flight -= 1;
        destination.is_probing &= !call.is_probe;
        self.overall.limit.in_flight -= 1;
        self.overall.calls_ended += 1;
        self.overall.calls_to_failing -= usize::from(call.is_to_failing);
    }

    /// Notes that a call stored something, before its other messages are judged by that.
    /// `was_stuck` is whether its batch has been handed back with nothing stored.
    pub(super) fn stored(&mut self, call: &Call, was_stuck: bool, now: Instant) {
        if call.is_to_failing || was_stuck {
            self.overall.recover(call, &self.options, now);
        }
        self.overall.stores += 1;
        self.overall.stored_at = now;
        self.budget.refill();
        self.partitions[call.destination].stored(call);
    }

    /// Applies what a call showed. `waited` is how long its batch waited for this call alone.
    pub(super) fn record(&mut self, call: &Call, report: &Report, waited: Duration, now: Instant) {
        self.metrics.answered(now - call.started, report.throttled);
        let destination = &mut self.partitions[call.destination];
        let was_down = destination.is_down(&self.options, &self.overall, now);
        self.overall.record(call, report, was_down, now);
        destination.adapt(call, report, &self.options, now);
        if report.is_answered {
            return destination.answered(&mut self.metrics, now);
        }
        destination.failed(call, report, &self.overall, now);
        let is_down = destination.is_down(&self.options, &self.overall, now);
        let breaker = &mut destination.breaker;
        let stays_open = call.is_probe && breaker.open.is_some();
        if is_down || stays_open || (self.options.retries && breaker.failures == FAILURES) {
            breaker.open(now, &self.options.retry, call.number);
        }
        self.overall.rest(waited, is_down, now);
        if destination.limit.in_flight == 0 {
            let was_throttled = report.throttled > 0 && !call.is_probe;
            destination.check_idle(was_throttled, &mut self.metrics, now);
        }
    }

    pub(super) fn publish(&self) {
        let limit = match self.options.concurrency {
            _ if self.options.is_partitioned => Some(self.overall.limit.value),
            Concurrency::PerStream => None,
            _ => Some(self.partitions[UNNAMED].limit.value),
        };
        self.metrics.publish(limit, self.overall.limit.in_flight);
    }
}
