//! Finds the messages to blame for a call's poison or panic, by halving it.

use std::collections::BTreeSet;

use super::subset::Subset;

/// After this many messages in a row have panicked alone, all are thought to, and what is left of
/// the chunk is not halved further. That bounds the calls to about 32 and twice the chunk's logarithm.
const LONE_PANICS: u32 = 16;

/// Messages that were taken together. They hold their keys until the last part has been called.
#[derive(Debug)]
pub(super) struct Chunk {
    pub(super) all: Subset,
    /// The parts that are still to be called, the first at the end.
    parts: Vec<Subset>,
    /// Messages that must wait, because their key's previous one is to be tried again.
    pub(super) deferred: BTreeSet<usize>,
    lone_panics: u32,
}

impl Chunk {
    pub(super) fn new(all: Subset) -> Self {
        Self {
            all,
            parts: Vec::new(),
            deferred: BTreeSet::new(),
            lone_panics: 0,
        }
    }

    pub(super) fn split(&mut self, part: &Subset) {
        self.parts.extend(part.halves().into_iter().rev());
    }

    /// Splits a part that panicked, unless that is no use. Says whether it did.
    pub(super) fn split_at_panic(&mut self, part: &Subset) -> bool {
        let splits = part.len() > 1 && self.lone_panics < LONE_PANICS;
        match splits {
            true => self.split(part),
            false => self.lone_panics = self.lone_panics.saturating_add(1),
        }
        splits
    }

    pub(super) fn did_not_panic(&mut self) {
        self.lone_panics = 0;
    }

    pub(super) fn has_parts(&self) -> bool {
        !self.parts.is_empty()
    }

    pub(super) fn next_part(&mut self) -> Option<Subset> {
        self.parts.pop()
    }
}
