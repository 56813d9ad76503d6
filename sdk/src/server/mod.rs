//! The gRPC server.
//!
//! `serve` owns the listener and the stop. Each `SinkFn` call has a task that runs its
//! `conversation`, and that task owns one more for each batch that is still arriving when the sinker
//! starts. A batch goes from `reader` to the sinker, and its outcomes through `batch_ids` to `results`.
//! `reasons` leaves word of its failures and fallbacks before the answer goes out.

mod accept;
mod batch_ids;
mod by_role;
mod connection_state;
mod conversation;
mod crash;
mod envelope;
mod error;
mod files;
mod panic_hook;
mod reader;
mod reason_files;
mod reasons;
mod replay;
mod results;
mod serve;
#[expect(clippy::module_inception, reason = "one type a file")]
mod server;
mod service;
mod settings;
mod shared;
mod slabs;
mod status;

pub use by_role::ByRole;
pub use error::ServerError;
pub use server::{Server, ServerExtras};
