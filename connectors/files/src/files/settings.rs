use std::path::PathBuf;
use std::time::Duration;

use udsink_core::{OnPoison, Retry};

use super::format::Format;

#[derive(Debug, Clone)]
pub(super) struct Settings {
    /// The directory that holds every file, however deep.
    pub(super) root: PathBuf,
    /// The one file, unless there is one for each key path.
    pub(super) single: Option<PathBuf>,
    pub(super) format: Format,
    pub(super) max_len: u64,
    pub(super) period: Option<Duration>,
    pub(super) latest_only: bool,
    pub(super) lock_timeout: Duration,
    /// Whether the files are closed to other users.
    pub(super) is_private: bool,
    pub(super) on_poison: OnPoison,
    pub(super) retry: Retry,
}
