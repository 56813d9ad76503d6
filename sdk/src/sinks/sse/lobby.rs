//! Bounds the connections that are not subscribed: those that have yet to ask, or are being
//! refused, or load the page.
//!
//! If a full lobby only made newcomers wait, silent connections would keep everyone else out until
//! they timed out. So the oldest one makes room.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;

/// A request follows its handshake at once, so a burst of real clients evicts none of its own.
const GRACE: Duration = Duration::from_millis(50);

pub(super) struct Lobby {
    room: Arc<Semaphore>,
    /// Has a permit while a newcomer waits. A semaphore gives it to whoever has waited longest.
    evictions: Arc<Semaphore>,
}

/// One connection's room in the lobby.
pub(super) struct Stay {
    _room: OwnedSemaphorePermit,
    evictions: Arc<Semaphore>,
}

impl Lobby {
    pub(super) fn new(size: usize) -> Self {
        Self {
            room: Arc::new(Semaphore::new(size)),
            evictions: Arc::new(Semaphore::new(0)),
        }
    }

    /// Takes little longer than the grace time.
    pub(super) async fn enter(&mut self) -> Option<Stay> {
        if self.room.available_permits() == 0 {
            self.evictions.add_permits(1);
        }
        let room = self.room.clone().acquire_owned().await.ok()?;
        // Another connection may have left by itself.
        self.evictions.forget_permits(1);
        Some(Stay {
            _room: room,
            evictions: self.evictions.clone(),
        })
    }
}

impl Stay {
    /// Ends, and frees the room, when a newcomer needs it.
    pub(super) async fn evicted(self) {
        sleep(GRACE).await;
        if let Ok(eviction) = self.evictions.acquire().await {
            eviction.forget();
        }
    }
}
