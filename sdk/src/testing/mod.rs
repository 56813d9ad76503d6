//! Tests a sinker in process, with no socket.
//!
//! ```
//! use udsink::ResponseType::{FallBack, Success};
//! use udsink::{convert, testing};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let app = udsink::each(convert::i64, async |_| Ok(()));
//! let outcomes = testing::send(&app, ["7", "seven"]).await;
//! assert_eq!(outcomes.types(), [Success, FallBack]);
//! # }
//! ```
//!
//! [`send`] is one batch, and [`Engine`] adds the engine's retries and routing.

mod delivery;
mod engine;
mod forward;
mod request;
mod send;

pub use delivery::{Delivery, Fate, OnFailure};
pub use engine::Engine;
pub use request::{Request, request};
pub use send::send;
