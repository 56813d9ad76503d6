//! The primary sink's files of reasons, which all its streams share.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use udsink_proto::Role;
use udsink_proto::reasons::{Class, Held, Key, Writer};

use crate::telemetry::warn_throttled;

pub(super) struct ReasonFiles {
    socket_dir: PathBuf,
    writer: Mutex<Writer>,
    has_seen_fallback: AtomicBool,
}

impl ReasonFiles {
    pub(super) fn new(socket_dir: &Path) -> Self {
        Self {
            socket_dir: socket_dir.to_owned(),
            writer: Mutex::new(Writer::new(socket_dir)),
            has_seen_fallback: AtomicBool::new(false),
        }
    }

    /// A fault is only logged, since a reason is only a hint.
    pub(super) fn write(&self, class: Class, reasons: Vec<(Key, &str)>) -> Option<Held> {
        if reasons.is_empty() {
            return None;
        }
        self.look_for_fallback();
        let (written, dir) = (self.writer().write(class, reasons), &self.socket_dir);
        let warn = |error: &std::io::Error| {
            let dir = dir.display();
            warn_throttled!("the fallback sink will lack reasons: cannot write in {dir}: {error}");
        };
        written.inspect_err(warn).ok()
    }

    pub(super) fn remove(&self, file: Held) {
        self.writer().remove(file);
    }

    /// At the stop. Reasons outlive a restart, but failures' texts that nobody would read do not.
    pub(super) fn tidy(&self) {
        if !self.look_for_fallback() {
            self.writer().discard(Class::Failure);
        }
    }

    /// Whether a fallback sink has ever been seen here. It may be restarting just now.
    fn look_for_fallback(&self) -> bool {
        let socket = || self.socket_dir.join(Role::Fallback.socket_name());
        if !self.has_seen_fallback.load(Relaxed) && socket().exists() {
            self.has_seen_fallback.store(true, Relaxed);
        }
        self.has_seen_fallback.load(Relaxed)
    }

    fn writer(&self) -> MutexGuard<'_, Writer> {
        self.writer.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
