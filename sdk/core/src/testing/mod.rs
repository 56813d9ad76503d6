//! Tests a sinker in process, with no socket and no cluster.
//!
//! Use this module to check what a sink answers when its data is bad or its destination fails. The
//! test takes the place of Numaflow's engine:
//!
//! | To check | Use |
//! |---|---|
//! | what a sinker answers to one batch | [`send`] |
//! | which sink each message ends up in, after the engine's retries | [`Engine`] |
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
//! By default an adapter retries for 10 s before it gives a failure. Every wait uses tokio's clock,
//! so with `#[tokio::test(start_paused = true)]` those 10 s pass at once.
//!
//! These tests start no process, so they cannot show that the program starts, stops on a signal or
//! survives a crash. For that, run the binary under `udsink run`, `udsink check` or `udsink verify`.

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
