//! What all the destinations of one sinker have in common.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::metrics::Metrics;
use super::options::Options;
use super::slots::Slots;
use super::tries::HandedBack;

use crate::error::budget::Budget;

/// A mistake that concerns every partition must not get a whole budget from each of them.
const BUDGETS_OF_ALL: f64 = 10.0;

pub(super) struct Shared {
    pub(super) options: Options,
    pub(super) metrics: Metrics,
    pub(super) handed_back: HandedBack,
    /// Only a sink with partitions has these two.
    pub(super) slots: Option<Slots>,
    pub(super) budget_of_all: Option<Mutex<Budget>>,
    /// Calls are numbered from 1 as they start, which tells what happened before what.
    started: AtomicU64,
    last_stored: AtomicU64,
    /// The memory of the destinations' last messages.
    pub(super) copied_bytes: AtomicUsize,
}

impl Shared {
    pub(super) fn new(options: Options) -> Self {
        let budget = || Mutex::new(Budget::times(BUDGETS_OF_ALL));
        Self {
            metrics: Metrics::new(options.name.clone()),
            handed_back: HandedBack::new(),
            slots: (options.is_partitioned).then(|| Slots::new(options.max_calls())),
            budget_of_all: options.is_partitioned.then(budget),
            options,
            started: AtomicU64::new(0),
            last_stored: AtomicU64::new(0),
            copied_bytes: AtomicUsize::new(0),
        }
    }

    pub(super) fn next_number(&self) -> u64 {
        self.started.fetch_add(1, Relaxed) + 1
    }

    pub(super) fn started(&self) -> u64 {
        self.started.load(Relaxed)
    }

    /// The highest number of a call that stored something, in any partition.
    pub(super) fn last_stored(&self) -> u64 {
        self.last_stored.load(Relaxed)
    }

    pub(super) fn stored(&self, call: u64) {
        self.last_stored.fetch_max(call, Relaxed);
    }
}
