use std::{path::PathBuf, sync::atomic::AtomicUsize, time::UNIX_EPOCH};

use udsink_proto::sink::v1::sink_request::Request;

use crate::launch::Subject;

/// What the cases of one run share.
pub(crate) struct Plan {
    pub(crate) subject: Subject,
    pub(crate) socket_dir: Option<PathBuf>,
    /// Never empty.
    pub(crate) payloads: Vec<Request>,
    /// Milliseconds since the epoch.
    pub(super) started: u128,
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
            started: UNIX_EPOCH.elapsed().unwrap_or_default().as_millis(),
            ids_used: AtomicUsize::new(0),
        }
    }
}
