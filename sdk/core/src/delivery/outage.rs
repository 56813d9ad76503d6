//! Decides when a partition counts as down, for `divert_after`.

use std::time::Duration;

use tokio::time::Instant;

/// A partition's failures since it last stored a message.
#[derive(Debug)]
pub(super) struct Outage {
    /// When the first of the failed calls started.
    since: Instant,
    /// How many calls the sink had started when that one failed.
    failed_at: u64,
    /// Whether it has failed again after another partition stored a message. Without that second
    /// failure, the end of an outage of all partitions would divert those that probe last.
    is_alone: bool,
}

impl Outage {
    pub(super) fn new(since: Instant, failed_at: u64) -> Self {
        Self {
            since,
            failed_at,
            is_alone: false,
        }
    }

    /// Notes that the partition is still down, and the number of the last call that the sink had
    /// stored before that.
    pub(super) fn continues_after(&mut self, last_stored: u64) {
        self.is_alone |= self.has_seen(last_stored);
    }

    /// Whether that stored call started after this outage did.
    pub(super) fn has_seen(&self, last_stored: u64) -> bool {
        last_stored > self.failed_at
    }

    pub(super) fn is_alone(&self) -> bool {
        self.is_alone
    }

    pub(super) fn has_lasted(&self, time: Duration, now: Instant) -> bool {
        now - self.since >= time
    }
}
