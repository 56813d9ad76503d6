use std::collections::HashMap;

use lru::LruCache;

use crate::{Identity, Outcome};

const MAX_BYTES: usize = 32 << 20;
/// An entry's share of the table, with the table's slack and the entry's own allocation.
const ENTRY: usize = 200;

/// How far a message got through a fan-out's required branches.
#[derive(Debug, Default)]
pub(super) struct Partial {
    /// The branches that do not have it.
    pub(super) due: Vec<usize>,
    /// The merged outcomes of the others.
    pub(super) settled: Outcome,
}

/// The messages that the engine is expected to retry. The engine gives up on some, so the oldest are
/// forgotten when the memory is full.
pub(super) struct Memory {
    partials: LruCache<Identity, Partial>,
    bytes: usize,
}

impl Memory {
    pub(super) fn new() -> Self {
        let partials = LruCache::unbounded();
        Self { partials, bytes: 0 }
    }

    pub(super) fn take(&mut self, identity: &Identity) -> Option<Partial> {
        (self.partials.pop(identity)).inspect(|partial| self.bytes -= weight(partial))
    }

    pub(super) fn keep(&mut self, identity: Identity, partial: Partial) {
        self.take(&identity);
        self.bytes += weight(&partial);
        self.partials.put(identity, partial);
        while self.bytes > MAX_BYTES
            && let Some((_, oldest)) = self.partials.pop_lru()
        {
            self.bytes -= weight(&oldest);
        }
    }
}

fn weight(partial: &Partial) -> usize {
    let reply = partial.settled.serve_response().map_or(0, <[u8]>::len);
    let message = partial.settled.message().map_or(0, |message| {
        let keys = message.keys.iter().flatten().map(String::len);
        let groups = message.user_metadata.iter().flat_map(HashMap::values);
        let entries = groups.flat_map(|group| &group.key_value);
        let parts = keys.chain(entries.map(|(key, value)| key.len() + value.len()));
        ENTRY + message.value.len() + parts.map(|len| len + 64).sum::<usize>()
    });
    let reason = partial.settled.reason().map_or(0, str::len);
    ENTRY + reply + message + reason + size_of::<usize>() * partial.due.capacity()
}
