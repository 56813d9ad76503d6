//! Collects messages for an hour or a day, and hands them over together.
//!
//! The engine sends no second batch until the first is answered, so a sink cannot hold its
//! acknowledgements while it collects. [`Windowed`] stores each batch in SQLite, acknowledges it, and
//! calls its handler when a [`Window`] closes.
//!
//! Pick it when the destination wants few, large writes: a file for each hour, or a daily mail. If
//! one write for each of the engine's batches will do, [`batch`](udsink_core::batch()) needs no volume.
//!
//! ```no_run
//! use std::time::Duration;
//! use udsink::window::{Closed, Window, Windowed};
//! use udsink::{BoxError, Server, convert};
//!
//! async fn total(window: Closed<f64>) -> Result<(), BoxError> {
//!     let mut items = window.items();
//!     let mut sum = 0.0;
//!     while let Some(item) = items.next().await? {
//!         sum += item.value;
//!     }
//!     println!("{}: {sum}", window.start());
//!     Ok(())
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), BoxError> {
//!     let hourly = Window::time(Duration::from_secs(3600));
//!     let sink = Windowed::open("/data/state", hourly, convert::f64, total).await?;
//!     Server::new(sink).start().await
//! }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | say when windows close | [`Window`] |
//! | limit the disk, change the backoff, or say what a stop does | [`Options`] |
//! | read a window | [`Closed`] |
//! | spread a window over parallel jobs | [`split_reduce`] |
//! | let a day pass in a test | [`FakeClock`] |
//!
//! The engine forgets a message once it is acknowledged. So in a cluster each replica needs a
//! directory of its own on a persistent volume. In a pod, [`Windowed`] refuses to open on storage
//! that [would be deleted with the pod](udsink_core::connector::check_durable).

mod admission;
mod backoff;
mod clock;
mod closed;
mod delivery_task;
mod error;
mod jobs;
mod monitor;
mod options;
mod recheck;
mod report;
mod rule;
mod split;
mod status;
mod store;
mod windowed;

pub use clock::FakeClock;
pub use closed::{Closed, Items};
pub use error::Error;
pub use jobs::{Job, Jobs};
pub use options::Options;
pub use rule::{Cause, Late, Window};
pub use split::split_reduce;
pub use status::Status;
pub use windowed::Windowed;
