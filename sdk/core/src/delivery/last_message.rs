//! The message that a destination stored last. It is sent again to check that the destination is up.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;

use crate::Datum;

/// The most memory that these take between batches, over all of a sink's partitions.
const MAX_BYTES: usize = 32 << 20;

#[derive(Debug, Default)]
pub(super) struct LastMessage {
    datum: Option<Datum>,
    /// Its size, once it has memory of its own.
    copied: usize,
}

impl LastMessage {
    pub(super) fn get(&self) -> Option<Datum> {
        self.datum.clone()
    }

    /// `total` counts the bytes of all the sink's copies.
    pub(super) fn set(&mut self, datum: Option<&Datum>, total: &AtomicUsize) {
        total.fetch_sub(std::mem::take(&mut self.copied), Relaxed);
        self.datum = datum.cloned();
    }

    /// Copies the message if there is room, because it would keep its whole batch's memory alive.
    pub(super) fn copy(&mut self, total: &AtomicUsize) {
        if let Some(datum) = self.datum.take_if(|_| self.copied == 0)
            && total.load(Relaxed) + datum.encoded().len() <= MAX_BYTES
        {
            self.copied = datum.encoded().len();
            total.fetch_add(self.copied, Relaxed);
            self.datum = Datum::decode(Bytes::copy_from_slice(datum.encoded())).ok();
        }
    }
}
