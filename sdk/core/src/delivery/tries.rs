//! What a message has been through, which outlives the engine's retry.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use lru::LruCache;
use tokio::time::Instant;

use crate::Datum;
use crate::retry::scramble;

/// Enough for several streams with very large batches. It takes about 30 MiB when it is full.
const REMEMBERED: usize = 150_000;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Tries {
    /// How often it was sent in vain.
    pub(super) failures: u32,
    /// How many of those were its own, and so make its backoff longer.
    pub(super) backoffs: u32,
    /// The largest call that it may join.
    pub(super) largest_call: Option<usize>,
    /// The number of its latest call that may still land.
    pub(super) late_call: u64,
    /// How often it failed alone, and when it first did.
    pub(super) failed_alone: Option<(u32, Instant)>,
    /// How many of those failures had a success between each two, and how many calls had started
    /// at the last of them.
    pub(super) failed_amid_successes: (u32, u64),
    /// How often it was suspected, and when it first was.
    pub(super) suspected: Option<(u32, Instant)>,
    /// Whether its destination had stored another message of its batch when it was handed back.
    pub(super) has_share_stored: bool,
}

impl Tries {
    /// Keeps the message to calls of half the size of the one that it was in.
    pub(super) fn halve(&mut self, call_len: usize) {
        self.largest_call = Some(call_len.div_ceil(2));
    }
}

/// What became of the batch in which a message first came. A wrapper may send that batch's messages
/// again in several parts, so they all share this.
pub(super) struct Origin {
    pub(super) came: Instant,
    /// How many of the sinker's calls had stored something by then.
    pub(super) stores_before: u64,
    pub(super) partitions: usize,
    /// How many of its messages are behind no other. Only `poison_after` has them counted.
    pub(super) keys: OnceLock<usize>,
    pub(super) has_stored: AtomicBool,
}

impl Origin {
    pub(super) fn new(came: Instant, stores_before: u64, partitions: usize) -> Arc<Self> {
        Arc::new(Self {
            came,
            stores_before,
            partitions,
            keys: OnceLock::new(),
            has_stored: false.into(),
        })
    }

    pub(super) fn has_stored(&self) -> bool {
        self.has_stored.load(Relaxed)
    }
}

/// The messages that were handed back to the engine.
pub(super) struct HandedBack(LruCache<u64, (Tries, Arc<Origin>)>);

impl HandedBack {
    pub(super) fn new() -> Self {
        Self(LruCache::unbounded())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn remember(&mut self, datum: &Datum, tries: Tries, origin: &Arc<Origin>) {
        self.0.put(key(datum), (tries, origin.clone()));
        if self.0.len() > REMEMBERED {
            self.0.pop_lru();
        }
    }

    pub(super) fn recall(&mut self, datum: &Datum) -> Option<(Tries, Arc<Origin>)> {
        self.0.pop(&key(datum))
    }
}

/// Some sources give several messages one id, so the value counts too.
fn key(datum: &Datum) -> u64 {
    scramble((datum.id(), datum.value()))
}
