//! How many messages a destination can take in one call.

/// After this many successes in a row, the size doubles however long the calls take.
const SUCCESSES: u32 = 50;

pub(super) struct CallSize {
    pub(super) size: usize,
    /// The largest call that was stored.
    proven: usize,
    /// Whether the size has grown, and no call of the new size has been stored yet.
    is_new: bool,
    /// Whether the destination had no room for more, so that a quick call proves nothing.
    is_at_capacity: bool,
    successes: u32,
}

impl CallSize {
    pub(super) const UNBOUNDED: Self = Self {
        size: usize::MAX,
        proven: 0,
        is_new: false,
        is_at_capacity: false,
        successes: 0,
    };

    pub(super) fn stored(&mut self, len: usize, was_quick: bool) {
        self.proven = self.proven.max(len);
        self.successes = self.successes.saturating_add(1);
        if len < self.size {
            return;
        }
        let mut size = self.size.saturating_mul(2);
        if self.successes >= SUCCESSES {
            self.successes = 0;
            self.is_at_capacity = false;
        } else if !was_quick || self.is_at_capacity {
            // A hang halves the size too, so a slow destination gets back to a size that worked.
            size = size.min(self.proven);
        }
        self.is_new = size > self.size;
        self.size = size;
    }

    /// Halves the size after a call that timed out, or that the destination had no room for.
    pub(super) fn halve(&mut self, len: usize, had_no_room: bool) {
        self.size = self.size.min(len.div_ceil(2));
        if self.is_new || had_no_room {
            self.proven = self.size;
        }
        self.is_new = false;
        self.is_at_capacity = had_no_room;
        self.successes = 0;
    }
}
