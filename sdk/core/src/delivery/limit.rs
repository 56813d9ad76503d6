//! How many calls a destination takes at once.
//!
//! The limit is a real number: the calls under way, on average. It is kept to by spacing the calls
//! out, so a limit below one meets a quota per second. Each refusal takes a step off and 50
//! successes add one, so it settles where about 2% of calls are refused.

use std::time::Duration;

use tokio::time::Instant;

use super::options::Options;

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

pub(super) struct Limit {
    pub(super) value: f64,
    pub(super) in_flight: usize,
    /// The average time of a call that succeeds.
    pub(super) latency: Option<Duration>,
    /// If calls have been queueing at the destination: until when it has work, and how long it
    /// takes for one call.
    queue: Option<(Instant, Duration)>,
    is_holding_back: bool,
    max: f64,
    /// The most calls that were under way at once. It is `None` after the first refusal.
    peak: Option<usize>,
    /// While the limit doubles, the least time that a doubling takes.
    doubling: Option<Duration>,
    /// Each success adds one, and each refusal takes off as many as make up for it.
    credit: f64,
    next_start: Instant,
    /// How many calls that succeeded were lately under way, on average, and as of when.
    useful: (f64, Instant),
    /// The highest that has been, and the successes since the last refusal.
    best: f64,
    streak: f64,
    fall: Fall,
    exhausted_at: Option<Instant>,
    halved_at: Option<Instant>,
    /// The fastest call since one last started with none under way.
    fastest: Duration,
    /// How long the latest call that timed out took. A layer or the destination may end a call
    /// sooner than the sink would.
    cut_off: Duration,
    timeout: Duration,
}

/// The answers since the limit was last at its highest.
#[derive(Default)]
struct Fall {
    from: f64,
    succeeded: f64,
    refused: f64,
}

impl Limit {
    pub(super) fn new(start: usize, options: &Options, now: Instant) -> Self {
        Self {
            value: start.min(options.max_calls()) as f64,
            in_flight: 0,
            latency: None,
            queue: None,
            is_holding_back: false,
            max: options.max_calls() as f64,
            peak: Some(0),
            doubling: Some(Duration::ZERO),
            credit: 0.0,
            next_start: now,
            useful: (0.0, now),
            best: 0.0,
            streak: 0.0,
            fall: Fall::default(),
            exhausted_at: None,
            halved_at: None,
            fastest: Duration::MAX,
            cut_off: Duration::MAX,
            timeout: options.timeout.unwrap_or(Duration::MAX),
        }
    }

    /// When a call that is waiting may start, or `None` if another must end first.
    pub(super) fn turn(&mut self, now: Instant) -> Option<Instant> {
        self.is_holding_back |= self.is_full() || self.next_start > now;
        (!self.is_full()).then_some(self.next_start)
    }

    /// Notes the start of a call, and says whether that uses all that the limit allows.
    pub(super) fn start(&mut self, now: Instant) -> bool {
        if self.in_flight == 0 {
            self.fastest = Duration::MAX;
        }
        self.in_flight += 1;
        self.peak = self.peak.map(|peak| peak.max(self.in_flight));
        if let Some(gap) = self.latency.and_then(|latency| self.gap(latency)) {
            let late = (now - self.next_start).min(SLACK);
            self.next_start = now + gap - late;
        }
        std::mem::take(&mut self.is_holding_back) || self.is_full()
    }

    /// Whether a call took under a quarter of the time that it may take.
    pub(super) fn is_quick(&self, took: Duration) -> bool {
        took < self.timeout.min(self.cut_off) / 4
    }

    /// Counts a call of which this `share` was not refused. The limit grows only if it was in use.
    pub(super) fn succeeded(&mut self, share: f64, took: Duration, was_in_use: bool, now: Instant) {
        let started = now - took;
        let took = took.max(Duration::from_micros(10));
        let latency = self.latency.map_or(took, |old| (old * 7 + took) / 8);
        self.latency = Some(latency);
        let (useful, at) = self.useful;
        let kept = (-(now - at).div_duration_f64(self.memory())).exp();
        let added = share * took.div_duration_f64(self.memory());
        self.useful = (useful * kept + added, now);
        self.fall.succeeded += share;
        // A success after a long gap counts for more, or a low limit would take hours to recover.
        let weight = self.gap(latency).map_or(1.0, |gap| gap.as_secs_f64() * 5.0);
        self.credit = (self.credit + share * weight.max(1.0)).min(CREDIT_TO_DOUBLE);
        self.fastest = self.fastest.min(took);
        self.best = self.best.max(self.useful.0);
        self.streak += share;
        // Another replica's calls can drive the limit far below a load that has worked.
        if self.streak >= 10.0 && self.value < 0.4 * self.best && self.queue.is_none() {
            self.doubling = Some(SLOW_DOUBLING);
            self.credit = 0.0;
            self.best /= 2.0;
            self.streak = 0.0;
        }
        if took >= self.cut_off {
            self.cut_off = Duration::MAX;
        }

        if !self.is_quick(took) && took > self.fastest.mul_f64(1.5) {
            // The calls are queueing at the destination, so more of them would only time out.
            self.doubling = None;
            self.credit = self.credit.min(0.0);
            self.queue = Some((now + took, self.fastest));
        } else if was_in_use {
            self.value = (self.value + share * self.growth(latency)).min(self.max);
        }
        // The average would keep the sink idle long after a queue at the destination has gone.
        let is_faster = self.value <= 1.0 && took < latency;
        if is_faster && let Some(gap) = self.gap(took) {
            self.next_start = self.next_start.min(started + gap);
        }
    }

    /// Counts a call of which this `share` was refused, perhaps as one of a run of such calls.
    pub(super) fn refused(&mut self, share: f64, is_in_run: bool) {
        self.end_search();
        // The search for a quota goes on after one refusal, or a burst before any call was timed.
        let is_stray = self.fall.refused == 0.0 && self.doubling == Some(SLOW_DOUBLING);
        self.doubling = (is_stray || self.latency.is_none()).then_some(SLOW_DOUBLING);
        self.credit = (self.credit - share * SUCCESSES_PER_STEP).max(LEAST_CREDIT);
        if self.value >= self.fall.from || is_in_run {
            self.start_fall();
        }
        self.fall.refused += share;
        self.streak = 0.0;
        self.value = (self.value - share * self.step()).max(self.floor().min(self.value));

        if self.value <= (self.fall.from / 3.0).max(self.least()) {
            // A load three times too high would have had most calls refused. If few were, they are
            // refused at any load, and slowing down only stores less.
            if self.fall.succeeded > 2.0 * self.fall.refused {
                self.value = (self.value * 4.0).min(self.max);
            }
            self.start_fall();
        }
    }

    /// Whether the destination is still working through a queue.
    pub(super) fn is_queueing(&self, now: Instant) -> bool {
        self.queue.is_some_and(|(until, _)| now < until)
    }

    /// Notes a call that timed out. A destination with a queue will probably still work on it.
    pub(super) fn abandoned(&mut self, now: Instant) {
        if let Some((until, per_call)) = self.queue.as_mut().filter(|queue| now < queue.0) {
            *until += *per_call;
        }
    }

    /// Counts a refusal that is not to lower the limit.
    pub(super) fn ignored(&mut self, share: f64) {
        self.fall.refused += share;
    }

    /// Halves the limit, once for all the calls that were under way together.
    pub(super) fn timed_out(&mut self, started: Instant, now: Instant) {
        self.cut_off = now - started;
        if self.halved_at.is_some_and(|halved_at| started < halved_at) {
            return;
        }
        self.end_search();
        self.halved_at = Some(now);
        self.doubling = None;
        self.credit = self.credit.min(0.0);
        self.value = (self.value / 2.0).max(self.value.min(1.0));
        // Half as many calls would also time out, behind those that were given up.
        if self.is_queueing(now) {
            self.value = 1.0;
            self.restart(now);
        }
    }

    /// Notes that the destination refuses every call. Once, that may be a short outage. If it soon
    /// happens again, it is a quota, which is near the load that succeeded lately.
    pub(super) fn exhausted(&mut self, now: Instant) {
        let previous = self.exhausted_at.replace(now);
        if previous.is_some_and(|at| now - at < QUOTA_PERIOD) && self.latency.is_some() {
            let is_a_guess = self.floor() <= self.least().max(self.value / 3.0);
            self.doubling = is_a_guess.then_some(SLOW_DOUBLING);
            self.value = self.value.min(self.floor());
        }
        self.start_fall();
    }

    /// Looks for the limit afresh, after an outage.
    pub(super) fn restart(&mut self, now: Instant) {
        self.value = self.value.max(1.0);
        // A queue is slow to show too, so a destination that has had one gets more calls slowly.
        let per_call = self.queue.map_or(Duration::ZERO, |(_, per_call)| per_call);
        self.doubling = Some(per_call * 8);
        self.credit = 0.0;
        self.halved_at = Some(now);
    }

    fn is_full(&self) -> bool {
        self.in_flight as f64 >= self.value
    }

    /// The time between the starts of two calls that each take `latency`, if calls are spaced.
    fn gap(&self, latency: Duration) -> Option<Duration> {
        let is_spaced = self.peak.is_none() && self.value < UNSPACED.min(self.max);
        let gap = (latency.as_secs_f64() / self.value).min(MAX_GAP.as_secs_f64());
        is_spaced.then(|| Duration::from_secs_f64(gap))
    }

    /// What one success adds.
    fn growth(&self, latency: Duration) -> f64 {
        let steady = match self.credit {
            CREDIT_TO_DOUBLE.. => self.value / 25.0,
            CREDIT_TO_GROW.. => self.step() / SUCCESSES_PER_STEP,
            _ => 0.0,
        };
        let doubling = match self.doubling {
            Some(time) => latency.div_duration_f64(time).min(self.value),
            None => 0.0,
        };
        doubling.max(steady).min(1.0)
    }

    /// At the first refusal, the limit falls to what has really been used.
    fn end_search(&mut self) {
        let peak = self.peak.take().unwrap_or(usize::MAX);
        self.value = self.value.min(peak as f64);
    }

    fn start_fall(&mut self) {
        self.fall = Fall::default();
        self.fall.from = self.value;
    }

    fn step(&self) -> f64 {
        (self.value * STEP).min(1.0)
    }

    /// How low refusals can take the limit. A quota refuses a run of calls at the end of each
    /// second, and that says nothing against the load that it took before.
    fn floor(&self) -> f64 {
        let latency = self.latency.unwrap_or_default();
        let one_call = latency.div_duration_f64(self.memory());
        self.least().max((self.useful.0 - one_call) * FLOOR)
    }

    /// The limit at which calls are as far apart as they get.
    fn least(&self) -> f64 {
        let latency = self.latency.unwrap_or(MAX_GAP);
        latency.div_duration_f64(MAX_GAP).min(1.0)
    }

    fn memory(&self) -> Duration {
        MEMORY.max(self.latency.unwrap_or_default() * 4)
    }
}
