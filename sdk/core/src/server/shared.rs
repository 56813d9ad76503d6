use std::sync::OnceLock;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::settings::Settings;
use crate::BoxSinker;
use crate::reasons::Writer;

/// What every stream of a server shares.
pub(super) struct Shared {
    pub(super) sinker: BoxSinker,
    pub(super) settings: Settings,
    /// No new batch starts after this.
    pub(super) stopping: CancellationToken,
    /// Every batch is dropped at this.
    pub(super) cut_off: CancellationToken,
    pub(super) streams: TaskTracker,
    /// A stream that ends while its handler runs holds a receiver until the handler returns.
    pub(super) abandoned: watch::Sender<()>,
    pub(super) panic: OnceLock<String>,
    pub(super) reason_files: Mutex<Writer>,
}

impl Shared {
    pub(super) fn new(sinker: BoxSinker, settings: Settings) -> Self {
        Self {
            reason_files: Mutex::new(Writer::new(settings.socket_dir())),
            sinker,
            settings,
            stopping: CancellationToken::new(),
            cut_off: CancellationToken::new(),
            streams: TaskTracker::new(),
            abandoned: watch::Sender::new(()),
            panic: OnceLock::new(),
        }
    }
}
