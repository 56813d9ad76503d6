use std::path::{Path, PathBuf};
use std::time::Duration;

use udsink_proto::Role;

pub(super) struct Settings {
    pub(super) role: Role,
    pub(super) socket_file: PathBuf,
    pub(super) server_info_file: PathBuf,
    pub(super) minimum_numaflow_version: String,
    pub(super) allows_nack: bool,
    pub(super) is_mono_vertex: bool,
    pub(super) limits: Limits,
    pub(super) stop_deadline: Duration,
    pub(super) liveness: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Settings {
    /// The minimum Numaflow version's three numbers, if it is a version.
    pub(super) fn minimum_release(&self) -> Option<[u64; 3]> {
        let version = &self.minimum_numaflow_version;
        let release = version.strip_prefix('v').unwrap_or(version);
        let release = release.strip_suffix("-z").unwrap_or(release);
        let numbers: Option<Vec<u64>> = release.split('.').map(|part| part.parse().ok()).collect();
        numbers?.try_into().ok()
    }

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
