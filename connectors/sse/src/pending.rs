//! Limits the pending connections: those that have not subscribed. They have yet to send their
//! request, or are being refused, or are loading the page.
//!
//! At the limit, the oldest one is closed to make room. If new connections had to wait instead,
//! silent ones would keep everyone else out until they timed out.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;

/// A connection is not evicted sooner than this. A real client sends its request at once, so a burst
/// of real clients evicts none of them.
const GRACE: Duration = Duration::from_millis(50);

pub(super) struct PendingConnections {
    slots: Arc<Semaphore>,
    /// Has a permit while a new connection waits. A semaphore gives it to whoever has waited longest.
    evictions: Arc<Semaphore>,
}

/// One pending connection's share of the limit.
pub(super) struct PendingSlot {
    _slot: OwnedSemaphorePermit,
    evictions: Arc<Semaphore>,
}

impl PendingConnections {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            slots: Arc::new(Semaphore::new(limit)),
            evictions: Arc::new(Semaphore::new(0)),
        }
    }

    /// Takes little longer than [`GRACE`].
    pub(super) async fn admit(&mut self) -> Option<PendingSlot> {
        if self.slots.available_permits() == 0 {
            self.evictions.add_permits(1);
        }
        let slot = self.slots.clone().acquire_owned().await.ok()?;
        // Another connection may have left by itself.
        self.evictions.forget_permits(1);
        Some(PendingSlot {
            _slot: slot,
            evictions: self.evictions.clone(),
        })
    }
}

impl PendingSlot {
    /// Ends, and frees the slot, when a new connection needs it.
    pub(super) async fn evicted(self) {
        sleep(GRACE).await;
        if let Ok(eviction) = self.evictions.acquire().await {
            eviction.forget();
        }
    }
}
