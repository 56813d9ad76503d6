//! Collects messages for an hour or a day, and hands them over together.
//!
//! The engine sends no second batch until the first is answered. So [`Windowed`] stores each batch
//! in SQLite, acknowledges it, and calls its handler when a [`Window`] closes.
//!
//! ```no_run
//! use std::time::Duration;
//! use udsink::window::{Closed, Window, Windowed};
//! use udsink::{BoxError, Server, convert};
//!
//! async fn total(window: Closed<f64>) -> Result<(), BoxError> {
//!     let (mut items, mut sum) = (window.items(), 0.0);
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
//! [`split_reduce`] makes a handler that spreads a window over parallel jobs. In a cluster, the
//! directory must be on a persistent volume, and the number of replicas must be fixed.

mod clock;
mod closed;
mod delivery_task;
mod error;
mod jobs;
mod options;
mod rule;
mod split;
mod store;
mod windowed;

pub use clock::FakeClock;
pub use closed::{Cause, Closed, Items};
pub use error::Error;
pub use jobs::{Job, Jobs};
pub use options::Options;
pub use rule::{Late, Window};
pub use split::split_reduce;
pub use store::Status;
pub use windowed::Windowed;
