//! The messages of a batch that the driver is to send, and their order.

use std::cell::LazyCell;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::LazyLock;

use foldhash::quality::RandomState;

use crate::delivery::{Delivered, Messages, Partition};
use crate::sinker::held_back;
use crate::{Datum, Outcome};

/// A key has the same hash in every batch. Two keys with one hash are only kept in order without
/// need.
pub(super) static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

pub(super) struct Plan<'a> {
    datums: &'a [Datum],
    /// Where in the batch each message is. Those of one partition stand together.
    pub(super) indices: Vec<usize>,
    pub(super) partitions: Vec<Partition>,
    /// With `order_by`, the key of each message of the batch.
    pub(super) order_keys: Vec<Option<u64>>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(datums: &'a [Datum]) -> Self {
        Self {
            datums,
            indices: Vec::new(),
            partitions: Vec::new(),
            order_keys: Vec::new(),
        }
    }

    pub(super) fn add_partition(&mut self, name: Option<String>, mut indices: Vec<usize>) {
        let range = self.indices.len()..self.indices.len() + indices.len();
        if !range.is_empty() {
            self.partitions.push(Partition { name, range });
            self.indices.append(&mut indices);
        }
    }

    /// Each message's index in the batch, and its outcome.
    pub(super) fn outcomes(&self, delivered: Delivered) -> impl Iterator<Item = (usize, Outcome)> {
        let held_back = LazyCell::new(held_back);
        delivered
            .outcomes
            .into_iter()
            .zip(&self.indices)
            .map(move |(outcome, &index)| {
                let mut outcome = outcome.unwrap_or_else(|| held_back.clone());
                // Here and not only at the server, because a wrapper may have changed the keys.
                outcome.keep_keys(|| self.datums[index].keys());
                (index, outcome)
            })
    }
}

impl Messages for Plan<'_> {
    fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    fn datum(&self, index: usize) -> &Datum {
        &self.datums[self.indices[index]]
    }

    fn order_key(&self, index: usize) -> Option<u64> {
        match self.order_keys.get(self.indices[index]) {
            Some(&key) => key,
            None => hash_keys(self.datum(index)),
        }
    }
}

/// A hash of a message's Numaflow keys, if it has any.
pub(super) fn hash_keys(datum: &Datum) -> Option<u64> {
    let mut hasher = HASHER.build_hasher();
    let count = datum.keys().map(|key| key.hash(&mut hasher)).count();
    (count > 0).then(|| hasher.finish())
}
