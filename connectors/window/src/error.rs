use std::{fmt, path::PathBuf};

use udsink_core::BoxError;
use udsink_core::connector::describe;

/// Why a [`Windowed`](super::Windowed) cannot be opened or used.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The window or the options make no sense.
    #[error("{mistake}")]
    #[non_exhaustive]
    Setting {
        /// What is wrong.
        mistake: &'static str,
    },
    /// Another process, or another `Windowed` of this one, has the store open. See
    /// [`Options::wait_for_lock`](super::Options::wait_for_lock).
    #[error("{path:?} is in use by another sink: give each replica a directory of its own")]
    #[non_exhaustive]
    InUse {
        /// The store.
        path: PathBuf,
    },
    /// A later release wrote the store. It has not been changed.
    #[error("{path:?} has format version {version}, which needs a newer udsink: upgrade this sink")]
    #[non_exhaustive]
    Newer {
        /// The store.
        path: PathBuf,
        /// Its format.
        version: i64,
    },
    /// The file is something else. It has not been changed.
    #[error("{path:?} is not a store of windows: move it away, or use another directory")]
    #[non_exhaustive]
    Foreign {
        /// The file.
        path: PathBuf,
    },
    /// [`Windowed::stop`](super::Windowed::stop) was called, or the runtime is shutting down.
    #[error("the store of windows has been stopped")]
    Stopped,
    /// In a pod, the directory is on storage that is deleted with the pod. See
    /// [`check_durable`](udsink_core::connector::check_durable).
    #[error("{source}")]
    #[non_exhaustive]
    Ephemeral {
        /// Which storage it is on.
        source: std::io::Error,
    },
    /// The disk or SQLite failed.
    #[error("cannot use {path:?}: {source}")]
    #[non_exhaustive]
    Store {
        /// The store.
        path: PathBuf,
        /// What failed.
        source: BoxError,
    },
    /// The volume refused a write, usually because it is full or a quota is used up. Deliveries go
    /// on, and make room.
    #[error(
        "the volume of {path:?} is full, over its quota or failing: enlarge it, or wait until a window is delivered"
    )]
    #[non_exhaustive]
    Full {
        /// The store.
        path: PathBuf,
    },
    /// Something else changed one of the store's files. Every later call fails the same way.
    #[error("{path:?} was {how} while the sink had it open: restart the sink")]
    #[non_exhaustive]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What happened to it, such as `truncated`.
        how: &'static str,
    },
}

/// `main` prints the `Debug` form of the error that it returns.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(self))
    }
}
