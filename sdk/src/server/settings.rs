use std::path::{Path, PathBuf};
use std::time::Duration;

use udsink_proto::Role;

pub(super) struct Settings {
    pub(super) role: Role,
    pub(super) socket_file: PathBuf,
    pub(super) server_info_file: PathBuf,
    pub(super) minimum_numaflow_version: String,
    pub(super) limits: Limits,
    pub(super) stop_deadline: Duration,
    pub(super) liveness: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Settings {
    /// The directory that a pod's sinks share.
    pub(super) fn socket_dir(&self) -> &Path {
        self.socket_file.parent().unwrap_or(Path::new(""))
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub(super) message_size: usize,
    pub(super) batch_len: usize,
    pub(super) batch_bytes: usize,
}
