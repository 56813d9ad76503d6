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
/// Successes with no refusal, after which the destination has probably grown.
const SUCCESSES_TO_DOUBLE: f64 = 200.0;
/// A quota is slow to show that it has been passed, so a search for one doubles slowly.
const SLOW_DOUBLING: Duration = Duration::from_secs(1);
/// A limit this large is met closely enough by whole calls, and spacing would slow a batch's start.
const UNSPACED: f64 = 32.0;
const MAX_GAP: Duration = Duration::from_secs(2);
/// Timers fire late, so calls may catch up by this much.
const SLACK: Duration = Duration::from_millis(2);
/// How far back the average of stored calls looks, at least.
const MEMORY: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Limit {
    value: f64,
    max: f64,
    /// The most calls that were under way at once. It is `None` after the first refusal.
    peak: Option<usize>,
    /// While the limit doubles, the least time that a doubling takes.
    doubling: Option<Duration>,
    successes_in_a_row: f64,
    /// The average time of a stored call.
    latency: Option<Duration>,
    next_start: Instant,
    /// How many calls that ended as stored were lately under way, on average, and as of when.
    useful: (f64, Instant),
    fall: Fall,
}

/// The answers since the limit was last at its highest.
#[derive(Debug, Default)]
struct Fall {
    from: f64,
    stored: f64,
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
            successes_in_a_row: 0.0,
            latency: None,
            next_start: now,
            useful: (0.0, now),
            fall: Fall::default(),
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

    /// Counts a call of which this `share` was stored. The limit grows only if it was in use.
    pub(super) fn stored(&mut self, share: f64, took: Duration, was_in_use: bool, now: Instant) {
        let took = took.max(Duration::from_micros(10));
        let latency = self.latency.map_or(took, |old| (old * 7 + took) / 8);
        self.latency = Some(latency);
        let added = share * took.div_duration_f64(self.memory());
        self.useful = (self.useful(now) + added, now);
        self.fall.stored += share;
        self.successes_in_a_row += share;
        if self.successes_in_a_row >= SUCCESSES_TO_DOUBLE {
            self.doubling.get_or_insert(SLOW_DOUBLING);
        }
        if was_in_use {
            let steady = self.step() / SUCCESSES_PER_STEP;
            let doubling = (self.doubling).map_or(0.0, |time| latency.div_duration_f64(time));
            let growth = doubling.min(self.value).min(1.0).max(steady);
            self.value = (self.value + share * growth).min(self.max);
        }
    }

    /// Counts a call of which this `share` was refused.
    pub(super) fn refused(&mut self, share: f64, now: Instant) {
        if let Some(peak) = self.peak.take() {
            self.value = self.value.min(peak as f64);
        }
        (self.doubling, self.successes_in_a_row) = (None, 0.0);
        if self.value >= self.fall.from {
            self.start_fall();
        }
        self.fall.refused += share;
        // A quota refuses a run of calls at the end of each second, but did take the earlier ones.
        let floor = self.least().max(self.useful(now) * (1.0 - STEP));
        self.value = (self.value - share * self.step()).max(floor.min(self.value));

        if self.value < self.fall.from / 3.0 {
            // A load three times too high would have had most calls refused. If few were, they are
            // refused at any load, and slowing down only stores less.
            if self.fall.stored > 3.0 * self.fall.refused {
                self.value = (self.fall.from * 1.25).min(self.max);
            }
            self.start_fall();
        }
    }

    /// Notes that the destination refuses every call. If that is a quota, it is far below the limit,
    /// and near what was stored lately.
    pub(super) fn exhausted(&mut self, now: Instant) {
        if self.latency.is_some() {
            let guess = (2.0 * self.useful(now)).max(self.least());
            if guess < self.value {
                (self.value, self.doubling) = (guess, Some(SLOW_DOUBLING));
            }
        }
        self.start_fall();
    }

    /// Looks for the limit afresh, after an outage.
    pub(super) fn restart(&mut self) {
        self.value = self.value.max(1.0);
        self.doubling = Some(Duration::ZERO);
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

    /// The limit at which calls are as far apart as they get.
    fn least(&self) -> f64 {
        (self.latency).map_or(1.0, |latency| latency.div_duration_f64(MAX_GAP).min(1.0))
    }

    fn memory(&self) -> Duration {
        MEMORY.max(self.latency.unwrap_or_default() * 4)
    }

    fn useful(&self, now: Instant) -> f64 {
        let (useful, at) = self.useful;
        useful * (-(now - at).div_duration_f64(self.memory())).exp()
    }
}
