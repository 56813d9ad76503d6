//! Finds a partition's destination.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::RandomState;
use lru::LruCache;
use parking_lot::Mutex;

use super::destination::{Check, Destination};
use super::shared::Shared;
use crate::Datum;

/// A partition that drops out of the cache starts afresh, as if it had never been seen.
const REMEMBERED: usize = 10_000;

pub(super) struct Partitions {
    pub(super) shared: Arc<Shared>,
    /// The only destination of a sink without partitions. Its budget is also the converter's.
    pub(super) unnamed: Arc<Destination>,
    /// By a hash of the name, which comes from a message and may be long.
    named: Mutex<LruCache<u64, Arc<Destination>>>,
    hasher: RandomState,
}

impl Partitions {
    pub(super) fn new(shared: Shared) -> Self {
        let shared = Arc::new(shared);
        Self {
            unnamed: Arc::new(Destination::new(None, shared.clone())),
            shared,
            named: Mutex::new(LruCache::unbounded()),
            hasher: RandomState::default(),
        }
    }

    pub(super) fn get(&self, name: Option<&str>) -> Arc<Destination> {
        if name.is_none() {
            return self.unnamed.clone();
        }
        let mut named = self.named.lock();
        let new = || Arc::new(Destination::new(name, self.shared.clone()));
        let destination = named.get_or_insert(self.hasher.hash_one(name), new).clone();
        if named.len() > REMEMBERED {
            named.pop_lru();
        }
        destination
    }

    /// Starts a check of a healthy partition that has no call under way.
    pub(super) fn check_any(&self, seed: u64) -> Option<(Check, Datum)> {
        const CHOICES: usize = 16;
        let named = self.named.lock();
        let healthy = named
            .iter()
            .map(|entry| entry.1)
            .filter(|one| one.is_healthy());
        // One of several, because any one partition may have gone down since.
        let choices: Vec<_> = healthy.take(CHOICES).collect();
        let (check, datum) = choices[(seed as usize).checked_rem(choices.len())?].start_check(0)?;
        Some((check, datum?))
    }
}
