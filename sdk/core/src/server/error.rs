use std::path::PathBuf;
use std::{fmt, io, time::Duration};

use udsink_proto::Role;

use crate::BoxError;

/// Why a [`Server`](crate::Server) did not start, or did not stop cleanly.
///
/// `start` returns it in a box, as the official crate's signature has it. Its `Debug` form is its
/// message, so a `main` that returns it prints the cause and the remedy.
///
/// ```
/// use udsink::{Server, ServerError, convert};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let server = Server::new(udsink::each(convert::bytes, async |_| Ok(())));
/// let error = server.with_minimum_numaflow_version("latest").start().await.unwrap_err();
/// assert!(matches!(error.downcast_ref(), Some(ServerError::Version { .. })));
/// # }
/// ```
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum ServerError {
    /// The socket, the server-info file or their directory could not be made.
    #[error("cannot {action} {}: {source}{}", .path.display(), remedy(.source))]
    #[non_exhaustive]
    File {
        /// What was tried.
        action: &'static str,
        /// What it was tried on.
        path: PathBuf,
        /// Why it failed.
        source: io::Error,
    },
    /// Another process is serving on the socket.
    #[error(
        "another process is serving on {}: stop it, or set UDSINK_SOCKET_DIR to another directory",
        .path.display()
    )]
    #[non_exhaustive]
    InUse {
        /// The socket.
        path: PathBuf,
    },
    /// Something else is where the socket should be.
    #[error("{} is in the way and is not a socket: move it", .path.display())]
    #[non_exhaustive]
    NotASocket {
        /// Where the socket should be.
        path: PathBuf,
    },
    /// The minimum Numaflow version is not a version.
    #[error("the minimum Numaflow version {version:?} is not a version such as 1.8.2")]
    #[non_exhaustive]
    Version {
        /// What was given.
        version: String,
    },
    /// The sinker panicked.
    #[error("the sinker panicked: {text}")]
    #[non_exhaustive]
    Panic {
        /// The panic's text.
        text: String,
    },
    /// A batch was still under way at the stop deadline. The engine will send it again.
    #[error(
        "a batch was cut off unacknowledged at the stop deadline of {deadline:?}: give the handler a \
         time-out, or raise `Server::with_stop_deadline`"
    )]
    #[non_exhaustive]
    Deadline {
        /// The deadline.
        deadline: Duration,
    },
    /// The sinker's [`close_sink`](crate::Sinker::close_sink) panicked.
    #[error("the sinker's `close_sink` panicked: {text}")]
    #[non_exhaustive]
    ClosePanic {
        /// The panic's text.
        text: String,
    },
    /// The sinker's [`close_sink`](crate::Sinker::close_sink) left work undone, and called
    /// [`fail_stop`](crate::connector::fail_stop).
    #[error("{text}")]
    #[non_exhaustive]
    Unfinished {
        /// What is left, and what to do.
        text: String,
    },
    /// A [`ByRole`](crate::ByRole) has no sinker for this container's role.
    #[error(
        "this container is the {role} sink, and the program has no sinker for that role: give its \
         `ByRole` one, or use another image here"
    )]
    #[non_exhaustive]
    NoSinker {
        /// The role.
        role: Role,
    },
    /// The signal handlers or the transport failed.
    #[error("cannot serve: {0}")]
    Serve(#[source] BoxError),
}

fn remedy(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
            "; outside a pod, set UDSINK_SOCKET_DIR to a directory that you can write to"
        }
        io::ErrorKind::InvalidInput => {
            "; if the path is too long for a socket (about 100 bytes), set UDSINK_SOCKET_DIR to a \
             shorter one"
        }
        _ => "",
    }
}

/// The same as `Display`, because this is what a `main` that returns the error prints.
impl fmt::Debug for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
