use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use tokio::sync::{Semaphore, broadcast, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
use udsink_core::{Datum, OnPoison};

use super::client::SseClient;
use super::events::Events;

/// How long clients get to read their last events.
pub(super) const LINGER: Duration = Duration::from_secs(2);

pub(super) type Filter = Box<dyn FnMut(&Datum) -> bool + Send>;
type Hook<T> = Box<dyn Fn(&SseClient) -> T + Send + Sync>;

/// Goes to every subscriber. Each drops it once it has sent all that it had, and the last one fires it.
pub(super) type Flush = Arc<DropGuard>;

pub(super) struct Settings {
    pub(super) on_connect: Hook<Result<Filter, StatusCode>>,
    pub(super) on_disconnect: Hook<()>,
    pub(super) on_poison: OnPoison,
    pub(super) is_lazy: bool,
    pub(super) max_clients: usize,
    pub(super) stall_timeout: Duration,
    pub(super) origins: Vec<String>,
    pub(super) hosts: Vec<String>,
    pub(super) page: Option<Bytes>,
    pub(super) buffer: usize,
}

/// What the sink and its connections share.
pub(super) struct Shared {
    pub(super) settings: Settings,
    pub(super) address: SocketAddr,
    pub(super) events: Events,
    /// One for each client that may yet connect.
    pub(super) slots: Arc<Semaphore>,
    /// How many clients have their position in `events`.
    pub(super) subscribers: watch::Sender<usize>,
    pub(super) flushes: broadcast::Sender<Flush>,
    pub(super) closing: CancellationToken,
}

impl Shared {
    pub(super) fn new(settings: Settings, address: SocketAddr) -> Self {
        Self {
            address,
            events: Events::new(settings.buffer),
            slots: Arc::new(Semaphore::new(settings.max_clients)),
            subscribers: watch::Sender::new(0),
            flushes: broadcast::Sender::new(4),
            closing: CancellationToken::new(),
            settings,
        }
    }
}

impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Settings")
            .field("is_lazy", &self.is_lazy)
            .field("buffer", &self.buffer)
            .field("max_clients", &self.max_clients)
            .field("stall_timeout", &self.stall_timeout)
            .field("origins", &self.origins)
            .field("hosts", &self.hosts)
            .field("on_poison", &self.on_poison)
            .finish_non_exhaustive()
    }
}
