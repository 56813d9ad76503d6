//! What a message has been through, which outlives the engine's retry.

use lru::LruCache;
use parking_lot::Mutex;

use super::retry::scramble;
use crate::Datum;

/// Enough for several streams with very large batches. It takes about 20 MiB when it is full.
const REMEMBERED: usize = 250_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Tries {
    /// How often it was sent in vain.
    pub(super) failures: u32,
    /// How many of those were its own, and so make its backoff longer.
    pub(super) backoffs: u32,
    /// Whether it has failed in a call by itself, or in one that stored others.
    pub(super) has_failed_alone: bool,
    /// How many failures count toward `poison_after`.
    pub(super) counted: u32,
    /// How many calls had started when it last failed.
    pub(super) failed_at: Option<u64>,
    /// The largest call that it may join.
    pub(super) largest_call: usize,
}

impl Tries {
    pub(super) const NONE: Self = Self {
        failures: 0,
        backoffs: 0,
        has_failed_alone: false,
        counted: 0,
        failed_at: None,
        largest_call: usize::MAX,
    };

    /// Keeps the message to calls of half the size of the one that it was in.
    pub(super) fn halve(&mut self, call_len: usize) {
        self.largest_call = call_len.div_ceil(2);
    }
}

/// The tries of the messages that were handed back to the engine.
pub(super) struct HandedBack(Mutex<LruCache<u64, Tries>>);

impl HandedBack {
    pub(super) fn new() -> Self {
        Self(Mutex::new(LruCache::unbounded()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub(super) fn remember(&self, datum: &Datum, tries: Tries) {
        let (key, mut cache) = (key(datum), self.0.lock());
        cache.put(key, tries);
        if cache.len() > REMEMBERED {
            cache.pop_lru();
        }
    }

    pub(super) fn recall(&self, datum: &Datum) -> Tries {
        let key = key(datum);
        self.0.lock().pop(&key).unwrap_or(Tries::NONE)
    }
}

/// Some sources give several messages one id, so the value counts too.
fn key(datum: &Datum) -> u64 {
    scramble((datum.id(), datum.value()))
}
