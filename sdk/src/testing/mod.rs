//! Tests a sinker in process, with no socket and no cluster.
//!
//! Most of a sink's faults are in what it answers when the data or the destination is bad, and a
//! cluster is a slow place to find them. Here a test plays the engine:
//!
//! | To check | Use |
//! |---|---|
//! | what a sinker answers to one batch | [`send`] |
//! | where messages end, after retries, in the fallback and on-success sinks | [`Engine`] |
//! | a converter or a handler alone | [`request`], which converts to a [`Datum`](crate::Datum) |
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
//! A sink retries for 10 s by itself before it gives a failure. Every wait is on tokio's clock, so
//! `#[tokio::test(start_paused = true)]` makes that instant.
//!
//! There is no process here, so nothing shows that the program starts, stops on a signal or survives
//! a crash. The commands `udsink run`, `udsink check` and `udsink verify` drive the real binary.

mod delivery;
mod engine;
mod forward;
mod request;
mod send;

pub use delivery::{Delivery, Fate, OnFailure};
pub use engine::Engine;
pub use request::{Request, request};
pub use send::send;

pub use crate::reasons::Reasons;
