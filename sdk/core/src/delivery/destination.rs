//! What is known of one destination, and what each answer changes in that.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::breaker::{Breaker, OUTAGE_AFTER, RESTART_AFTER};
use super::call_size::CallSize;
use super::fences::Fences;
use super::limit::Limit;
use super::options::Options;
use super::outage::Outage;
use super::overall::Overall;
use super::report::{Call, Report};
use crate::Outcome;
use crate::error::budget::Budget;
use crate::telemetry::delivery::Metrics;

/// Two refusals further apart than the engine's longest backoff and ours are not one long refusal.
const MAX_REFUSAL_GAP: Duration = Duration::from_secs(15);

pub(super) struct Destination {
    /// Only a partition has a name, and a budget besides the sinker's.
    pub(super) name: Option<Arc<str>>,
    pub(super) budget: Option<Budget>,
    pub(super) limit: Limit,
    pub(super) call_size: CallSize,
    pub(super) breaker: Breaker,
    pub(super) fences: Fences,
    pub(super) outage: Option<Outage>,
    pub(super) paused_until: Instant,
    pub(super) is_probing: bool,
    /// The highest number of a call that stored something.
    pub(super) last_stored: u64,
    /// How long it has refused suspected messages and stored none, and as of when.
    pub(super) refused_for: Option<(Duration, Instant)>,
    answered_at: Instant,
}

impl Destination {
    pub(super) fn new(name: Option<Arc<str>>, options: &Options, budget: &Budget) -> Self {
        let now = Instant::now();
        Self {
            budget: name.clone().map(|name| budget.for_partition(name)),
            name,
            limit: Limit::new(options.first_limit(), options, now),
            call_size: CallSize::UNBOUNDED,
            breaker: Breaker::default(),
            fences: Fences::default(),
            outage: None,
            paused_until: now,
            is_probing: false,
            last_stored: 0,
            refused_for: None,
            answered_at: now,
        }
    }

    /// When the next call may start, or `None` if one must end first.
    pub(super) fn turn(&mut self, now: Instant) -> Option<Instant> {
        let time = match &self.breaker.open {
            Some(_) if self.is_probing => return None,
            Some(open) => open.next_probe,
            None => self.limit.turn(now)?,
        };
        Some(time.max(self.paused_until))
    }

    /// Whether it has failed for as long as `divert_after` allows. A pause that it asked for counts.
    pub(super) fn is_down(&mut self, options: &Options, overall: &Overall, now: Instant) -> bool {
        // The clock starts again when an outage of all partitions has ended.
        let is_older = |outage: &mut Outage| overall.recovered_at > Some(outage.as_of);
        self.outage.take_if(is_older);
        let (Some(outage), Some(time)) = (&mut self.outage, options.divert_after) else {
            return false;
        };
        if now < self.paused_until {
            outage.count_until(now, true, overall);
        }
        outage.lasted >= time
    }

    /// Why its latest call failed.
    pub(super) fn cause(&self) -> &str {
        let failure = self.outage.as_ref().and_then(|it| it.failure.as_ref());
        failure.and_then(Outcome::error).unwrap_or("its calls fail")
    }

    /// Notes that its messages are diverted. The fault may have been that of one of them, so the
    /// first time, the next message gets a call if that costs little.
    pub(super) fn diverted(&mut self, overall: &mut Overall, now: Instant) {
        if let (Some(outage), Some(open)) = (&mut self.outage, &mut self.breaker.open)
            && !std::mem::replace(&mut outage.has_diverted, true)
            && self.limit.is_quick(outage.took)
        {
            outage.took = Duration::ZERO;
            open.next_probe = now;
            overall.next_quick_probe = now;
        }
    }

    /// Notes that it refused a suspected message, and says for how long it has done only that.
    pub(super) fn refused(&mut self, now: Instant) -> Duration {
        let (before, as_of) = self.refused_for.unwrap_or((Duration::ZERO, now));
        let refused_for = before + (now - as_of).min(MAX_REFUSAL_GAP);
        self.refused_for = Some((refused_for, now));
        refused_for
    }

    pub(super) fn stored(&mut self, call: &Call) {
        self.last_stored = self.last_stored.max(call.number);
        self.refused_for = None;
        if let Some(budget) = &mut self.budget {
            budget.refill();
        }
    }

    /// Sets the limit, the call size and the pause by an answer.
    pub(super) fn adapt(&mut self, call: &Call, report: &Report, options: &Options, now: Instant) {
        let took = now - call.started;
        if report.is_answered {
            let share = 1.0 - report.throttled_share();
            self.limit.succeeded(share, took, call.fills_limit, now);
        }
        if report.len > 1 && (report.has_timed_out || report.is_too_large) {
            self.call_size.halve(report.len, report.is_too_large);
        } else if report.stored > 0 {
            self.call_size.stored(report.len, self.limit.is_quick(took));
        }
        // A probe goes out whatever the limit is, so its refusal says nothing about the limit.
        if !call.is_probe && report.has_timed_out {
            self.limit.abandoned(now);
            self.limit.timed_out(call.started, now);
        } else if !call.is_probe && report.throttled > 0 {
            let is_in_run = self.breaker.failures >= 2;
            self.limit.refused(report.throttled_share(), is_in_run);
        }
        if let Some(wait) = report.retry_after {
            let until = now + wait.min(options.retry.max_retry_after);
            self.paused_until = self.paused_until.max(until);
        }
    }

    pub(super) fn answered(&mut self, metrics: &mut Metrics, now: Instant) {
        let failed_for = now - self.breaker.failing_since.unwrap_or(now);
        if self.breaker.open.is_some() && failed_for >= RESTART_AFTER {
            self.limit.restart(now);
        }
        // A partition whose poison cannot be diverted is failing, although it answers.
        if !self.budget.as_ref().is_some_and(Budget::is_spent) {
            self.outage = None;
            self.answered_at = now;
        }
        let open = std::mem::take(&mut self.breaker).open;
        if let Some(open) = open.filter(|open| open.is_outage) {
            metrics.outage_ended(self.name.as_deref(), now - open.since);
        }
    }

    /// Counts a call that had no answer.
    pub(super) fn failed(&mut self, call: &Call, report: &Report, overall: &Overall, now: Instant) {
        let since = call.started.max(self.answered_at);
        let outage = self.outage.get_or_insert(Outage::new(since, overall));
        outage.failed(call, report, overall, now);
        self.breaker.failing_since.get_or_insert(now);
        self.breaker.failures = self.breaker.failures.saturating_add(1);
    }

    /// Acts on a breaker that is open with no call under way. While one is, the destination may
    /// just be busy with it.
    pub(super) fn check_idle(&mut self, was_throttled: bool, metrics: &mut Metrics, now: Instant) {
        if was_throttled && self.breaker.open.is_some() {
            self.limit.exhausted(now);
        }
        let open = self.breaker.open.as_mut().filter(|open| !open.is_outage);
        if let Some(open) = open.filter(|open| now - open.since >= OUTAGE_AFTER) {
            open.is_outage = true;
            metrics.outage_began(self.name.as_deref(), self.cause());
        }
    }
}
