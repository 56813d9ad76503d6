//! What holds for all of a sinker's partitions together, since tenants often share one host.

use std::time::Duration;

use tokio::time::Instant;

use super::breaker::{FAILURES, MAX_PROBE_GAP, OUTAGE_AFTER, RESTART_AFTER};
use super::limit::Limit;
use super::options::{Options, PARTITIONED_MAX};
use super::report::{Call, Report};

/// The stream waits for probes for at most a twentieth of its time.
const REST_AFTER_PROBE: u32 = 19;

/// The longest period of a quota. After that long with nothing stored, refusals are no overload.
const QUOTA_PERIOD: Duration = Duration::from_secs(60);

/// How long calls have waited for the sinker itself, in all.
#[derive(Clone, Copy, Default)]
pub(super) struct Waited {
    pub(super) for_service: Duration,
    pub(super) for_limit: Duration,
}

pub(super) struct Overall {
    pub(super) limit: Limit,
    pub(super) calls_started: u64,
    pub(super) calls_ended: u64,
    /// How many calls have stored something, and when the last did.
    pub(super) stores: u64,
    pub(super) stored_at: Instant,
    /// When the first call failed since any had an answer.
    pub(super) unanswered_since: Option<Instant>,
    /// When the last outage of all partitions ended.
    pub(super) recovered_at: Option<Instant>,
    pub(super) waited: Waited,
    held_back_since: Option<Instant>,
    /// The calls under way to partitions whose last call failed.
    pub(super) calls_to_failing: usize,
    /// The destination of the last call that was refused, and of the last that had no answer.
    last_refused: Option<u64>,
    last_failed: Option<u64>,
    /// Calls in a row with no answer, each to another partition than the one before.
    failures: u32,
    /// When a probe may start that the stream will not wait long for, and when any may.
    pub(super) next_quick_probe: Instant,
    next_slow_probe: Instant,
}

impl Overall {
    pub(super) fn new(options: &Options, now: Instant) -> Self {
        let start = options.first_limit().max(PARTITIONED_MAX);
        Self {
            limit: Limit::new(start, options, now),
            calls_started: 0,
            calls_ended: 0,
            stores: 0,
            stored_at: now,
            unanswered_since: None,
            recovered_at: None,
            waited: Waited::default(),
            held_back_since: None,
            calls_to_failing: 0,
            last_refused: None,
            last_failed: None,
            failures: 0,
            next_quick_probe: now,
            next_slow_probe: now,
        }
    }

    /// When a call that is waiting may start, or `None` if another must end first.
    pub(super) fn turn(&mut self, now: Instant) -> Option<Instant> {
        if let Some(since) = self.held_back_since.take() {
            self.waited.for_limit += now.min(self.stored_at + QUOTA_PERIOD) - since;
        }
        let turn = self.limit.turn(now);
        self.held_back_since = turn.is_none_or(|time| time > now).then_some(now);
        turn
    }

    /// When a failing partition may get a call, or `None` if one must end first. They get half of
    /// the limit between them, because their calls may all hang.
    pub(super) fn turn_of_failing(&self, now: Instant) -> Option<Instant> {
        if self.calls_to_failing as f64 >= self.limit.value / 2.0 {
            None
        } else if self.failures >= FAILURES {
            Some(self.next_quick_probe)
        } else {
            Some(now)
        }
    }

    /// When a partition that is down may be probed, if the stream may have to wait for `cost`.
    pub(super) fn next_probe(&self, cost: Option<Duration>) -> Instant {
        if cost.is_some_and(|cost| cost * REST_AFTER_PROBE > MAX_PROBE_GAP) {
            self.next_slow_probe
        } else {
            self.next_quick_probe
        }
    }

    /// Spaces the probes, after a failed call that the stream `waited` for.
    pub(super) fn rest(&mut self, waited: Duration, is_down: bool, now: Instant) {
        let rest = waited * REST_AFTER_PROBE;
        if is_down || self.failures >= FAILURES {
            self.next_quick_probe = self.next_quick_probe.max(now + rest.min(MAX_PROBE_GAP));
        }
        if is_down {
            self.next_slow_probe = self.next_slow_probe.max(now + rest);
        }
    }

    /// Notes that a call stored after failures. If none had for a while, an outage of all is over.
    pub(super) fn recover(&mut self, call: &Call, options: &Options, now: Instant) {
        let silence = OUTAGE_AFTER.min(options.divert_after.unwrap_or(OUTAGE_AFTER));
        if call.started - self.stored_at >= silence {
            self.recovered_at = Some(now);
            self.next_slow_probe = now;
        }
    }

    pub(super) fn record(&mut self, call: &Call, report: &Report, is_down: bool, now: Instant) {
        if report.is_answered {
            if now - self.unanswered_since.take().unwrap_or(now) >= RESTART_AFTER {
                self.limit.restart(now);
            }
            self.failures = 0;
            let share = 1.0 - report.throttled_share();
            let took = now - call.started;
            self.limit.succeeded(share, took, call.fills_overall, now);
        } else {
            self.unanswered_since.get_or_insert(now);
            if self.last_failed.replace(call.destination) != Some(call.destination) {
                self.failures = self.failures.saturating_add(1);
            }
        }
        if report.has_timed_out {
            self.limit.abandoned(now);
        }
        // A probe's refusal says something about the load only while other calls get through.
        let is_telling = !call.is_probe || (!is_down && now - self.stored_at < OUTAGE_AFTER);
        if !is_telling || (report.throttled == 0 && !report.has_timed_out) {
            return;
        }
        // Refusals from one partition alone are for that partition's limit to deal with.
        let previous = self.last_refused.replace(call.destination);
        if previous.is_none_or(|previous| previous == call.destination) {
            self.limit.ignored(report.throttled_share());
        } else if report.has_timed_out {
            self.limit.timed_out(call.started, now);
        } else {
            let is_in_run = self.failures > 2;
            self.limit.refused(report.throttled_share(), is_in_run);
            if self.failures >= FAILURES && self.limit.in_flight == 0 {
                self.limit.exhausted(now);
            }
        }
    }
}
