//! When to look at each of a batch's shares again. It keeps a batch of many partitions cheap.

use std::collections::BTreeMap;

use tokio::time::Instant;

/// What a share waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    Time(Instant),
    /// That time, and then the turn that all failing partitions share.
    FailingTurn(Instant),
    /// The end of a call, which may be another stream's.
    CallEnd,
}

/// A time, and a serial number so that shares which are due together take turns.
type Place = (Instant, u64);

/// It knows shares by their number in the batch.
#[derive(Default)]
pub(super) struct Agenda {
    waits: Vec<Option<(Wait, u64)>>,
    timed: BTreeMap<Place, usize>,
    failing: BTreeMap<Place, usize>,
    blocked: BTreeMap<u64, usize>,
    serial: u64,
}

impl Agenda {
    pub(super) fn is_empty(&self) -> bool {
        self.timed.is_empty() && self.failing.is_empty() && self.blocked.is_empty()
    }

    /// With `None`, the share has nothing to send until one of its own calls ends.
    pub(super) fn set(&mut self, share: usize, wait: Option<Wait>) {
        if self.waits.len() <= share {
            self.waits.resize(share + 1, None);
        }
        self.serial += 1;
        let new = wait.map(|wait| (wait, self.serial));
        match std::mem::replace(&mut self.waits[share], new) {
            Some((Wait::Time(time), serial)) => self.timed.remove(&(time, serial)),
            Some((Wait::FailingTurn(time), serial)) => self.failing.remove(&(time, serial)),
            Some((Wait::CallEnd, serial)) => self.blocked.remove(&serial),
            None => None,
        };
        match wait {
            Some(Wait::Time(time)) => self.timed.insert((time, self.serial), share),
            Some(Wait::FailingTurn(time)) => self.failing.insert((time, self.serial), share),
            Some(Wait::CallEnd) => self.blocked.insert(self.serial, share),
            None => None,
        };
    }

    pub(super) fn call_ended(&mut self, now: Instant) {
        while let Some((_, &share)) = self.blocked.first_key_value() {
            self.set(share, Some(Wait::Time(now)));
        }
    }

    pub(super) fn wake_failing(&mut self, now: Instant) {
        while let Some((_, &share)) = self.failing.first_key_value() {
            self.set(share, Some(Wait::Time(now)));
        }
    }

    /// The share to look at next, and when. A failing one goes first, so that the batch waits for
    /// its answer while it has other work.
    pub(super) fn next(
        &self,
        failing_turn: Option<Instant>,
        now: Instant,
    ) -> Option<(Instant, usize)> {
        let first = |list: &BTreeMap<Place, usize>, turn: Instant| {
            let (&(time, _), &share) = list.first_key_value()?;
            Some((time.max(turn).max(now), share))
        };
        let failing = failing_turn.and_then(|turn| first(&self.failing, turn));
        let both = failing.into_iter().chain(first(&self.timed, now));
        both.min_by_key(|&(time, _)| time)
    }
}
