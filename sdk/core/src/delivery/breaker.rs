//! Spares a destination that answers no call.

use std::time::Duration;

use tokio::time::Instant;

use crate::retry::Retry;

/// Calls in a row with no answer, after which only probes go out.
pub(super) const FAILURES: u32 = 5;
pub(super) const MAX_PROBE_GAP: Duration = Duration::from_secs(2);
/// A quota per second opens the breaker too, but not for this long.
pub(super) const OUTAGE_AFTER: Duration = Duration::from_secs(3);
/// Refusals that last this long are no quota per second, so the limit is looked for afresh.
pub(super) const RESTART_AFTER: Duration = Duration::from_millis(1800);

#[derive(Default)]
pub(super) struct Breaker {
    /// Calls in a row with no answer, and when the first of them failed.
    pub(super) failures: u32,
    pub(super) failing_since: Option<Instant>,
    pub(super) open: Option<Open>,
}

pub(super) struct Open {
    pub(super) since: Instant,
    pub(super) next_probe: Instant,
    /// Whether the operator has been told.
    pub(super) is_outage: bool,
    probes: u32,
}

impl Breaker {
    pub(super) fn is_outage(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.is_outage)
    }

    /// Opens the breaker, or keeps it open, for one more gap between probes.
    pub(super) fn open(&mut self, now: Instant, retry: &Retry, jitter_seed: u64) {
        let open = self.open.get_or_insert(Open {
            since: now,
            next_probe: now,
            is_outage: false,
            probes: 0,
        });
        open.probes = open.probes.saturating_add(1);
        open.next_probe = now + retry.delay(open.probes, jitter_seed).min(MAX_PROBE_GAP);
    }
}
