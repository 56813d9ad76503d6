//! Starts a sink as a pod would, or attaches to one that is running.
//!
//! ```no_run
//! use std::time::Duration;
//! use udsink_conformance::launch::{Launch, Subject};
//!
//! # async fn drive() -> Result<(), Box<dyn std::error::Error>> {
//! let mut sink = Launch::new(Subject::command(["cargo", "run"])).start().await?;
//! let stream = sink.up().await?.stream().await?;
//! sink.stop(Duration::from_secs(30)).await?;
//! # Ok(()) }
//! ```
//!
//! A [`Process`] leaves nothing behind: not when it is dropped, and not when this program is
//! interrupted or killed.

mod docker;
mod endpoint;
mod error;
mod group;
mod guard;
mod process;
mod start;
mod subject;
mod tail;

pub use endpoint::Endpoint;
pub use error::Error;
pub use process::{Process, Signal};
pub use start::Launch;
pub(crate) use subject::Program;
pub use subject::Subject;

/// What to tell a user whose sink has not come up in a temporary directory.
pub const SOCKET_DIR_HINT: &str =
    "SDKs other than udsink ignore UDSINK_SOCKET_DIR, and need `--socket-dir /var/run/numaflow`";
