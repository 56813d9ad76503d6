//! The destinations that a sinker remembers.

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use foldhash::HashMap;
use tokio::time::Instant;

use super::destination::Destination;
use crate::telemetry::delivery::Metrics;

/// A partition that is forgotten starts afresh, as if it had never been seen.
const REMEMBERED: usize = 10_000;
/// The id of the only destination of a sinker without partitions.
pub(super) const UNNAMED: u64 = 0;

/// Destinations by their ids. An id is a hash of the name, which comes from a message and may be long.
#[derive(Default)]
pub(super) struct Partitions(HashMap<u64, Entry>);

struct Entry {
    destination: Box<Destination>,
    /// How many shares of batches are using it, and when one last was.
    users: usize,
    used_at: Instant,
}

impl Partitions {
    /// The id of a destination, which is not forgotten until it is released.
    pub(super) fn acquire(
        &mut self,
        name: Option<&str>,
        now: Instant,
        new: impl FnOnce() -> Destination,
    ) -> u64 {
        let id = name.map_or(UNNAMED, |name| self.0.hasher().hash_one(name));
        let entry = self.0.entry(id).or_insert_with(|| Entry {
            destination: Box::new(new()),
            users: 0,
            used_at: now,
        });
        entry.users += 1;
        entry.used_at = now;
        id
    }

    pub(super) fn release(&mut self, id: u64) {
        let entry = self.entry(id);
        entry.users -= 1;
        if !entry.destination.fences.is_empty() {
            entry.destination.fences.remove_past(Instant::now());
        }
    }

    /// Makes room if there are too many. The healthy ones go first, and of those the oldest.
    pub(super) fn trim(&mut self, metrics: &mut Metrics) {
        // Some slack makes the sorting rare.
        if self.0.len() <= REMEMBERED + REMEMBERED / 4 {
            return;
        }
        let mut ranked = Vec::new();
        for (&id, entry) in self.0.iter().filter(|(_, entry)| entry.users == 0) {
            let it = &entry.destination;
            let is_failing = it.outage.is_some() || it.refused_for.is_some();
            ranked.push((is_failing || !it.fences.is_empty(), entry.used_at, id));
        }
        ranked.sort_unstable();
        for (_, _, id) in ranked.into_iter().take(self.0.len() - REMEMBERED) {
            metrics.outages -= usize::from(self[id].breaker.is_outage());
            self.0.remove(&id);
        }
    }

    fn entry(&mut self, id: u64) -> &mut Entry {
        self.0.get_mut(&id).expect("it has not been released")
    }
}

impl Index<u64> for Partitions {
    type Output = Destination;

    fn index(&self, id: u64) -> &Destination {
        &self.0[&id].destination
    }
}

impl IndexMut<u64> for Partitions {
    fn index_mut(&mut self, id: u64) -> &mut Destination {
        &mut self.entry(id).destination
    }
}
