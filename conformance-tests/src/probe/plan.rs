use std::{path::PathBuf, sync::atomic::AtomicUsize};

use udsink_proto::sink::v1::sink_request::Request;

use crate::launch::Subject;

/// What the cases of one run share.
pub(crate) struct Plan {
    pub(crate) subject: Subject,
    pub(crate) socket_dir: Option<PathBuf>,
    /// Never empty.
    pub(crate) payloads: Vec<Request>,
    /// Milliseconds since the epoch.
    pub(super) started: i64,
    pub(super) ids_used: AtomicUsize,
}

impl Plan {
    pub(crate) fn new(
        subject: Subject,
        socket_dir: Option<PathBuf>,
        payloads: Vec<Request>,
    ) -> Self {
        Self {
            subject,
            socket_dir,
            payloads,
            started: chrono::Utc::now().timestamp_millis(),
            ids_used: AtomicUsize::new(0),
        }
    }
}
