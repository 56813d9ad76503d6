use std::sync::OnceLock;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::settings::Settings;
use crate::sinker::DynSinker;

/// What every stream of a server shares.
pub(super) struct Shared {
    pub(super) sinker: Box<DynSinker<'static>>,
    pub(super) settings: Settings,
    /// No new batch starts after this.
    pub(super) stopping: CancellationToken,
    /// Every batch is dropped at this.
    pub(super) cut_off: CancellationToken,
    pub(super) conversations: TaskTracker,
    /// Each stream that has ended holds a receiver until its handler has too.
    pub(super) orphans: watch::Sender<()>,
    pub(super) panic: OnceLock<String>,
}
