//! What all the destinations of one sinker have in common.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use parking_lot::Mutex;

use super::metrics::Metrics;
use super::options::Options;
use super::slots::Slots;
use super::tries::HandedBack;
use crate::Datum;
use crate::error::budget::Budget;

/// A mistake that concerns every partition must not get a whole budget from each of them.
const BUDGETS_OF_ALL: f64 = 10.0;
/// The most memory that the copies of stored messages take.
const MAX_COPIED_BYTES: usize = 32 << 20;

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
    copied_bytes: AtomicUsize,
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

    /// Replaces a destination's copy of a message, if there is room. A clone would keep the whole
    /// batch's memory alive.
    pub(super) fn replace_copy(&self, copy: &mut Option<Datum>, with: Option<&Datum>) {
        if let Some(old) = copy.take() {
            self.copied_bytes.fetch_sub(old.encoded().len(), Relaxed);
        }
        *copy = with
            .map(Datum::encoded)
            .filter(|new| self.copied_bytes.load(Relaxed) + new.len() <= MAX_COPIED_BYTES)
            .and_then(|new| Datum::decode(Bytes::copy_from_slice(new)).ok());
        if let Some(new) = copy {
            self.copied_bytes.fetch_add(new.encoded().len(), Relaxed);
        }
    }
}
