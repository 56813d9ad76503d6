//! When to look at each of a batch's shares again. It keeps a batch of many partitions cheap.

use std::collections::BTreeMap;

use tokio::time::Instant;

/// What a share waits for, besides a time.
#[derive(Clone, Copy)]
pub(super) enum Wait {
    Time,
    /// The turn that all failing partitions share.
    FailingTurn,
    /// The end of a call, which may be another stream's.
    CallEnd,
}

/// A time, and a serial number so that shares which are due together take turns.
type Place = (Instant, u64);

/// It knows shares by their number in the batch.
#[derive(Default)]
pub(super) struct Agenda {
    /// A list for each kind of wait.
    lists: [BTreeMap<Place, usize>; 3],
    places: Vec<Option<(Wait, Place)>>,
    serial: u64,
}

impl Agenda {
    pub(super) fn is_empty(&self) -> bool {
        self.lists.iter().all(BTreeMap::is_empty)
    }

    pub(super) fn first(&self, wait: Wait) -> Option<(Instant, usize)> {
        let (&(time, _), &share) = self.lists[wait as usize].first_key_value()?;
        Some((time, share))
    }

    pub(super) fn set(&mut self, share: usize, wait: Wait, time: Instant) {
        self.places.resize(self.places.len().max(share + 1), None);
        self.remove(share);
        self.serial += 1;
        self.lists[wait as usize].insert((time, self.serial), share);
        self.places[share] = Some((wait, (time, self.serial)));
    }

    pub(super) fn remove(&mut self, share: usize) {
        if let Some((wait, place)) = self.places[share].take() {
            self.lists[wait as usize].remove(&place);
        }
    }

    /// Makes all the shares due that wait for this.
    pub(super) fn wake(&mut self, wait: Wait, now: Instant) {
        while let Some((_, share)) = self.first(wait) {
            self.set(share, Wait::Time, now);
        }
    }
}
