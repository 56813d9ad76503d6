//! How many messages a destination can take in one call, within the time-out.

use std::time::Duration;

#[derive(Debug)]
pub(super) struct CallSize {
    size: usize,
    /// How long a call may take. A layer or the destination may end it sooner than the sink would.
    timeout: Duration,
    /// The largest call that was stored.
    proven: usize,
    /// Whether the size has grown, and no call of the new size has been stored yet.
    is_new: bool,
}

impl CallSize {
    pub(super) fn new() -> Self {
        Self {
            size: usize::MAX,
            timeout: Duration::MAX,
            proven: 0,
            is_new: false,
        }
    }

    pub(super) fn get(&self) -> usize {
        self.size
    }

    pub(super) fn stored(&mut self, len: usize, took: Duration) {
        self.proven = self.proven.max(len);
        if len >= self.size {
            // A hang halves the size too. So a slow destination also gets back to a size that worked.
            let most = match took < self.timeout / 4 {
                true => usize::MAX,
                false => self.proven,
            };
            let size = self.size.saturating_mul(2).min(most);
            (self.is_new, self.size) = (size > self.size, size);
        }
    }

    pub(super) fn timed_out(&mut self, len: usize, took: Duration) {
        self.size = self.size.min(len.div_ceil(2));
        self.timeout = took;
        if std::mem::take(&mut self.is_new) {
            self.proven = self.size;
        }
    }
}
