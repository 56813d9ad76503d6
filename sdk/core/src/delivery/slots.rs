//! Shares a sink's calls among its partitions.

use tokio::sync::{Semaphore, SemaphorePermit};

#[derive(Debug)]
pub(super) struct Slots {
    all: Semaphore,
    /// Partitions whose last call failed get half of the slots between them.
    failing: Semaphore,
}

/// Gives the slot back when it is dropped.
pub(super) type Slot<'a> = [Option<SemaphorePermit<'a>>; 2];

impl Slots {
    pub(super) fn new(max: usize) -> Self {
        let max = max.min(Semaphore::MAX_PERMITS);
        Self {
            all: Semaphore::new(max),
            failing: Semaphore::new(max.div_ceil(2)),
        }
    }

    /// Whether a partition that has `held` slots may ask for another. It must leave one free for
    /// every three that it has, because its calls may all hang.
    pub(super) fn has_room_for(&self, held: usize) -> bool {
        held == 0 || held / 3 + 1 < self.all.available_permits()
    }

    pub(super) async fn take(&self, is_failing: bool) -> Slot<'_> {
        let failing = match is_failing {
            true => self.failing.acquire().await.ok(),
            false => None,
        };
        [failing, self.all.acquire().await.ok()]
    }
}
