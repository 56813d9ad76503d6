use std::sync::OnceLock;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::reason_files::ReasonFiles;
use super::settings::Settings;
use crate::BoxSinker;

/// What every stream of a server shares.
pub(super) struct Shared {
    pub(super) sinker: BoxSinker,
    pub(super) settings: Settings,
    /// No new batch starts after this.
    pub(super) stopping: CancellationToken,
    /// Every batch is dropped at this.
    pub(super) cut_off: CancellationToken,
    pub(super) conversations: TaskTracker,
    /// Each stream that has ended holds a receiver until its handler has too.
    pub(super) orphans: watch::Sender<()>,
    pub(super) panic: OnceLock<String>,
    pub(super) reason_files: ReasonFiles,
}

impl Shared {
    pub(super) fn new(sinker: BoxSinker, settings: Settings) -> Self {
        Self {
            reason_files: ReasonFiles::new(settings.socket_dir()),
            sinker,
            settings,
            stopping: CancellationToken::new(),
            cut_off: CancellationToken::new(),
            conversations: TaskTracker::new(),
            orphans: watch::Sender::new(()),
            panic: OnceLock::new(),
        }
    }
}
