//! What a combinator remembers of the messages that it expects to come again.

use lru::LruCache;
use parking_lot::Mutex;

use crate::{Datum, Identity, Outcome};

/// An entry's share of the table, with the table's slack and the entry's own allocation.
const ENTRY: usize = 200;

pub(super) trait Weight {
    /// The bytes that it has allocated.
    fn weight(&self) -> usize;
}

/// The engine gives up on some messages, so the oldest are forgotten when the memory is full.
pub(super) struct Memory<T> {
    entries: LruCache<Identity, T>,
    bytes: usize,
    max_bytes: usize,
}

impl<T: Weight> Memory<T> {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self {
            entries: LruCache::unbounded(),
            bytes: 0,
            max_bytes,
        }
    }

    /// Takes out what is remembered of each message.
    pub(super) fn take_all(&mut self, datums: &[Datum]) -> Vec<Option<T>> {
        let take = |datum: &Datum| {
            if self.entries.is_empty() {
                return None;
            }
            self.take(&datum.identity())
        };
        datums.iter().map(take).collect()
    }

    pub(super) fn keep_on_drop<'a>(
        memory: &'a Mutex<Self>,
        datums: &'a [Datum],
        entries: Vec<Option<T>>,
    ) -> Unfinished<'a, T> {
        Unfinished {
            memory,
            datums,
            entries,
        }
    }

    fn take(&mut self, identity: &Identity) -> Option<T> {
        let entry = self.entries.pop(identity)?;
        self.bytes -= ENTRY + entry.weight();
        Some(entry)
    }

    fn keep(&mut self, identity: Identity, entry: T) {
        self.take(&identity);
        self.bytes += ENTRY + entry.weight();
        self.entries.put(identity, entry);
        while self.bytes > self.max_bytes
            && let Some((_, oldest)) = self.entries.pop_lru()
        {
            self.bytes -= ENTRY + oldest.weight();
        }
    }
}

/// Remembers the entries of the messages that will come again: those that failed or, if the call is
/// cancelled, all of them.
pub(super) struct Unfinished<'a, T: Weight> {
    memory: &'a Mutex<Memory<T>>,
    datums: &'a [Datum],
    pub(super) entries: Vec<Option<T>>,
}

impl<T: Weight> Unfinished<'_, T> {
    pub(super) fn forget_settled(&mut self, outcomes: &[Outcome]) {
        for (entry, outcome) in self.entries.iter_mut().zip(outcomes) {
            entry.take_if(|_| !outcome.is_failure());
        }
    }
}

impl<T: Weight> Drop for Unfinished<'_, T> {
    fn drop(&mut self) {
        for (datum, entry) in self.datums.iter().zip(self.entries.drain(..)) {
            if let Some(entry) = entry {
                let identity = datum.identity();
                self.memory.lock().keep(identity, entry);
            }
        }
    }
}
