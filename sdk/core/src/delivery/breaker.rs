//! Spares a destination that answers no call.

use std::time::Duration;

use tokio::time::Instant;

use super::retry::Retry;

/// Calls in a row with no answer, after which only probes go out.
const FAILURES: u32 = 5;
const MAX_PROBE_GAP: Duration = Duration::from_secs(2);
/// A quota per second opens the breaker too, but not for this long.
const OUTAGE_AFTER: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub(super) struct Breaker {
    /// Calls in a row with no answer.
    failures: u32,
    open: Option<Open>,
}

#[derive(Debug)]
struct Open {
    since: Instant,
    probes: u32,
    next_probe: Instant,
    is_outage: bool,
}

impl Breaker {
    pub(super) fn failures(&self) -> u32 {
        self.failures
    }

    /// When the next probe may start, if the breaker is open.
    pub(super) fn next_probe(&self) -> Option<Instant> {
        self.open.as_ref().map(|open| open.next_probe)
    }

    pub(super) fn probes(&self) -> u32 {
        self.open.as_ref().map_or(0, |open| open.probes)
    }

    pub(super) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub(super) fn is_outage(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.is_outage)
    }

    /// Closes the breaker. If that ends an outage, it gives the outage's length.
    pub(super) fn answered(&mut self, now: Instant) -> Option<Duration> {
        let open = std::mem::take(self).open?;
        open.is_outage.then(|| now - open.since)
    }

    /// Counts a call with no answer. The jitter comes from `seed`.
    pub(super) fn failed(&mut self, is_probe: bool, now: Instant, retry: &Retry, seed: u64) {
        self.failures = self.failures.saturating_add(1);
        if is_probe || self.failures == FAILURES {
            self.open_for(now, retry, seed);
        }
    }

    /// Opens the breaker, or keeps it open, for one more gap between probes.
    pub(super) fn open_for(&mut self, now: Instant, retry: &Retry, seed: u64) {
        let open = self.open.get_or_insert(Open {
            since: now,
            probes: 0,
            next_probe: now,
            is_outage: false,
        });
        open.probes = open.probes.saturating_add(1);
        open.next_probe = now + retry.delay(open.probes, seed).min(MAX_PROBE_GAP);
    }

    /// Whether the breaker has only now been open for long enough to be called an outage.
    pub(super) fn becomes_outage(&mut self, now: Instant) -> bool {
        let is_new = |open: &&mut Open| !open.is_outage && now - open.since >= OUTAGE_AFTER;
        let open = self.open.as_mut().filter(is_new);
        open.map(|open| open.is_outage = true).is_some()
    }
}
