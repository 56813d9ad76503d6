//! Tells whether a Numaflow sink, in any language or container, is safe to deploy.
//!
//! The suite plays the engine's part over a real socket, and knows nothing of the sink's SDK. It
//! is what `udsink check` runs, and a sink's own `cargo test` can call it:
//!
//! ```no_run
//! use udsink_conformance::{Check, launch::Subject};
//!
//! # async fn test() -> Result<(), udsink_conformance::Error> {
//! // In a file under tests/, the path is `env!("CARGO_BIN_EXE_my-sink")`.
//! let sink = Subject::command(["target/debug/my-sink"]).env("OUTPUT", "/tmp/scratch");
//! let check = Check::new(sink).values([r#"{"id": 1, "item": "tea"}"#, "not an order"]);
//! check.run().await?.assert_passed();
//! # Ok(()) }
//! ```
//!
//! The messages reach the sink's real destination. Every [`Case`] has a fresh process and a time
//! limit, and nothing is left running. It needs a Tokio runtime.

mod case;
mod cases;
mod check;
pub mod launch;
mod plain;
mod probe;
mod report;

pub use case::{Case, Level, Profile, UnknownProfile};
pub use check::{Check, Error};
pub use plain::plain;
pub use report::{Failure, Outcome, Report, Verdict};
pub use udsink_proto::{Role, sink::v1::sink_request::Request};
