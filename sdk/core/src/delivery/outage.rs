//! Times how long a partition has failed, for `divert_after`.

use std::time::Duration;

use tokio::time::Instant;

use super::overall::{Overall, Waited};
use super::report::{Call, Report};
use crate::Outcome;

/// A destination's failures since it last answered.
pub(super) struct Outage {
    /// How long it had failed at `as_of`.
    pub(super) lasted: Duration,
    pub(super) as_of: Instant,
    waited: Waited,
    pub(super) has_diverted: bool,
    /// How long the latest call took, and why it failed.
    pub(super) took: Duration,
    pub(super) failure: Option<Outcome>,
}

impl Outage {
    pub(super) fn new(since: Instant, overall: &Overall) -> Self {
        Self {
            lasted: Duration::ZERO,
            as_of: since,
            waited: overall.waited,
            has_diverted: false,
            took: Duration::ZERO,
            failure: None,
        }
    }

    pub(super) fn failed(&mut self, call: &Call, report: &Report, overall: &Overall, now: Instant) {
        // A call that timed out in an outage of all partitions, or in the queue of a host that is
        // overloaded, says nothing about this partition.
        let was_in_outage = overall.recovered_at.is_some_and(|at| call.started < at);
        if was_in_outage || (report.has_timed_out && overall.limit.is_queueing(now)) {
            self.as_of = now;
            self.lasted = Duration::ZERO;
        }
        self.count_until(now, report.throttled == report.len, overall);
        self.took = now - call.started;
        self.failure.clone_from(&report.failure);
    }

    /// Counts the time until `now` as failing, except for what was the sinker's own doing.
    pub(super) fn count_until(&mut self, now: Instant, is_throttled: bool, overall: &Overall) {
        let mut excused = overall.waited.for_service - self.waited.for_service;
        if is_throttled {
            excused += overall.waited.for_limit - self.waited.for_limit;
        }
        self.lasted += (now - self.as_of).saturating_sub(excused);
        self.as_of = now;
        self.waited = overall.waited;
    }
}
