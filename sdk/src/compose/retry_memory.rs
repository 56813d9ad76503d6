use std::collections::HashMap;

use crate::{Fingerprint, Outcome};

/// Half of the memory's limit, in bytes.
const GENERATION: usize = 16 << 20;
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

/// The messages that the engine is expected to retry. Some never come, because the engine gives up
/// on them, so whenever the young generation is full the old one is forgotten.
#[derive(Debug, Default)]
pub(super) struct Memory {
    young: HashMap<Fingerprint, Partial>,
    young_bytes: usize,
    old: HashMap<Fingerprint, Partial>,
}

impl Memory {
    pub(super) fn take(&mut self, fingerprint: &Fingerprint) -> Option<Partial> {
        let old = self.old.remove(fingerprint);
        let young = self.young.remove(fingerprint);
        self.young_bytes -= young.as_ref().map_or(0, weight);
        young.or(old)
    }

    pub(super) fn keep(&mut self, fingerprint: Fingerprint, partial: Partial) {
        self.take(&fingerprint);
        let weight = weight(&partial);
        if weight > GENERATION {
            return;
        }
        if self.young_bytes + weight > GENERATION {
            self.old = std::mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.young_bytes += weight;
        self.young.insert(fingerprint, partial);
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
