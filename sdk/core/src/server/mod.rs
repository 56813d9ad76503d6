//! The gRPC server.
//!
//! `serve` owns the listener and the stop, and `service` starts a task for each `SinkFn` call. That
//! task runs a `stream`, which takes one whole batch at a time from its `reader`. `batch` calls the
//! sinker and corrects its outcomes, `results` encodes them, and `reasons` passes the reasons on to
//! the fallback sink.

mod accept;
mod batch;
mod by_role;
mod connection_state;
mod crash;
mod engine_support;
mod envelope;
mod error;
mod files;
mod panic_hook;
mod reader;
mod reasons;
mod results;
mod serve;
#[expect(clippy::module_inception, reason = "one type a file")]
mod server;
mod service;
mod settings;
mod shared;
mod status;
mod stop_failures;
mod stream;

pub use by_role::ByRole;
pub use error::ServerError;
pub use server::{Server, ServerExtras};
pub use stop_failures::fail_stop;
