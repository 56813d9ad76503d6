//! How many calls a destination takes at once.
//!
//! The limit is a real number: the calls under way, on average. It is kept to by spacing the calls
//! out, so a limit below one meets a quota per second. Each refusal takes a step off and 50
//! successes add one, so it settles where about 2% of calls are refused.

use std::time::Duration;

use tokio::time::Instant;

use super::options::{Concurrency, Options};

const ADAPTIVE_START: f64 = 4.0;
const STEP: f64 = 0.15;
const SUCCESSES_PER_STEP: f64 = 50.0;
/// With this much credit, refusals are so rare that the destination can probably take far more.
const CREDIT_TO_DOUBLE: f64 = 200.0;
/// With less credit, the limit does not grow until successes have made up for the refusals.
const CREDIT_TO_GROW: f64 = -150.0;
const LEAST_CREDIT: f64 = -750.0;
/// A quota is slow to show that it has been passed, so a search for one doubles slowly.
const SLOW_DOUBLING: Duration = Duration::from_secs(1);
const QUOTA_PERIOD: Duration = Duration::from_secs(3);
/// A limit this large is met closely enough by whole calls, and spacing would slow a batch's start.
const UNSPACED: f64 = 32.0;
const MAX_GAP: Duration = Duration::from_secs(2);
/// Timers fire late, so calls may catch up by this much.
const SLACK: Duration = Duration::from_millis(2);
/// How far back the average of calls that succeeded looks, at least.
const MEMORY: Duration = Duration::from_secs(1);
/// Refusals do not take the limit below this share of that average.
const FLOOR: f64 = 0.9;

#[derive(Debug)]
pub(super) struct Limit {
    value: f64,
    max: f64,
    /// The most calls that were under way at once. It is `None` after the first refusal.
    peak: Option<usize>,
    /// While the limit doubles, the least time that a doubling takes.
    doubling: Option<Duration>,
    /// Each success adds one, and each refusal takes off as many as make up for it.
    credit: f64,
    /// The average time of a call that succeeds.
    latency: Option<Duration>,
    next_start: Instant,
    /// How many calls that succeeded were lately under way, on average, and as of when.
    useful: (f64, Instant),
    fall: Fall,
    exhausted_at: Option<Instant>,
}

/// The answers since the limit was last at its highest.
#[derive(Debug, Default)]
struct Fall {
    from: f64,
    succeeded: f64,
    refused: f64,
}

impl Limit {
    pub(super) fn new(options: &Options, now: Instant) -> Self {
        let max = options.max_calls() as f64;
        Self {
            value: match options.concurrency {
                Concurrency::Adaptive(_) => ADAPTIVE_START.min(max),
                _ => max,
            },
            max,
            peak: Some(0),
            doubling: Some(Duration::ZERO),
            credit: 0.0,
            latency: None,
            next_start: now,
            useful: (0.0, now),
            fall: Fall::default(),
            exhausted_at: None,
        }
    }

    pub(super) fn value(&self) -> f64 {
        self.value
    }

    pub(super) fn latency(&self) -> Option<Duration> {
        self.latency
    }

    pub(super) fn is_full(&self, in_flight: usize) -> bool {
        in_flight as f64 >= self.value
    }

    pub(super) fn next_start(&self) -> Instant {
        self.next_start
    }

    /// Notes the start of a call, which `in_flight` includes.
    pub(super) fn start(&mut self, in_flight: usize, now: Instant) {
        self.peak = self.peak.map(|peak| peak.max(in_flight));
        if let (None, Some(latency)) = (self.peak, self.latency)
            && self.value < UNSPACED.min(self.max)
        {
            let gap = (latency.as_secs_f64() / self.value).min(MAX_GAP.as_secs_f64());
            let late = (now - self.next_start).min(SLACK);
            self.next_start = now + Duration::from_secs_f64(gap) - late;
        }
    }

    /// Counts a call of which this `share` was not refused. The limit grows only if it was in use.
    pub(super) fn succeeded(&mut self, share: f64, took: Duration, was_in_use: bool, now: Instant) {
        let took = took.max(Duration::from_micros(10));
        let latency = self.latency.map_or(took, |old| (old * 7 + took) / 8);
        self.latency = Some(latency);
        let (useful, at) = self.useful;
        let kept = (-(now - at).div_duration_f64(self.memory())).exp();
        let added = share * took.div_duration_f64(self.memory());
        self.useful = (useful * kept + added, now);
        self.fall.succeeded += share;
        self.credit = (self.credit + share).min(CREDIT_TO_DOUBLE);
        if was_in_use {
            let steady = match self.credit {
                CREDIT_TO_DOUBLE.. => self.value / 25.0,
                CREDIT_TO_GROW.. => self.step() / SUCCESSES_PER_STEP,
                _ => 0.0,
            };
            let doubling = (self.doubling).map_or(0.0, |time| latency.div_duration_f64(time));
            let growth = doubling.min(self.value).max(steady).min(1.0);
            self.value = (self.value + share * growth).min(self.max);
        }
    }

    /// Counts a call of which this `share` was refused, perhaps as one of a run of such calls.
    pub(super) fn refused(&mut self, share: f64, is_in_run: bool) {
        if let Some(peak) = self.peak.take() {
            self.value = self.value.min(peak as f64);
        }
        // Calls cannot be spaced out before one has been timed, so this may only have been a burst.
        self.doubling = self.latency.is_none().then_some(SLOW_DOUBLING);
        self.credit = (self.credit - share * SUCCESSES_PER_STEP).max(LEAST_CREDIT);
        if self.value >= self.fall.from || is_in_run {
            self.start_fall();
        }
        self.fall.refused += share;
        let floor = self.floor();
        self.value = (self.value - share * self.step()).max(floor.min(self.value));

        if self.value <= (self.fall.from / 3.0).max(self.least()) {
            // A load three times too high would have had most calls refused. If few were, they are
            // refused at any load, and slowing down only stores less.
            if self.fall.succeeded > 3.0 * self.fall.refused {
                self.value = (self.value * 4.0).min(self.max);
            }
            self.start_fall();
        }
    }

    /// Notes that the destination refuses every call. Once, that may be a short outage. If it soon
    /// happens again, it is a quota, which is near the load that succeeded lately.
    pub(super) fn exhausted(&mut self, now: Instant) {
        let is_quota = (self.exhausted_at.replace(now)).is_some_and(|at| now - at < QUOTA_PERIOD);
        if is_quota && self.latency.is_some() {
            let is_a_guess = self.floor() <= self.least().max(self.value / 3.0);
            self.doubling = is_a_guess.then_some(SLOW_DOUBLING);
            self.value = self.value.min(self.floor());
        }
        self.start_fall();
    }

    /// Looks for the limit afresh, after an outage.
    pub(super) fn restart(&mut self) {
        self.value = self.value.max(1.0);
        (self.doubling, self.credit) = (Some(Duration::ZERO), 0.0);
    }

    fn start_fall(&mut self) {
        self.fall = Fall {
            from: self.value,
            ..Fall::default()
        };
    }

    fn step(&self) -> f64 {
        (self.value * STEP).min(1.0)
    }

    /// How low refusals can take the limit. A quota refuses a run of calls at the end of each
    /// second, and that says nothing against the load that it took before.
    fn floor(&self) -> f64 {
        let one_call = (self.latency.unwrap_or_default()).div_duration_f64(self.memory());
        self.least().max((self.useful.0 - one_call) * FLOOR)
    }

    /// The limit at which calls are as far apart as they get.
    fn least(&self) -> f64 {
        (self.latency).map_or(1.0, |latency| latency.div_duration_f64(MAX_GAP).min(1.0))
    }

    fn memory(&self) -> Duration {
        MEMORY.max(self.latency.unwrap_or_default() * 4)
    }
}
