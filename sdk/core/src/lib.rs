//! The core of [udsink](https://docs.rs/udsink): the trait, the server, the adapters, the delivery
//! driver and the test kit.
//!
//! A sink depends on the crate `udsink`, which has all of this at the same paths. The examples
//! here name that crate.

pub mod adapter;
pub mod compose;
mod connections;
pub mod connector;
pub mod convert;
mod datum;
mod delivery;
mod error;
mod official;
mod outcome;
mod pod;
mod reasons;
mod retry;
mod run;
mod server;
mod setup_error;
mod sinker;
mod telemetry;
pub mod testing;
mod text;

#[doc(inline)]
pub use adapter::{
    Batch, Grouping, Item, Worker, batch, batch_service, each, each_service, layered, pool,
};
pub use async_trait::async_trait;
#[doc(inline)]
pub use compose::{FanOut, Router, Unmatched, stage};
pub use datum::{Datum, Fingerprint, Identity, SinkRequest};
pub use error::{BoxError, ErrorClass, OnPoison, Poison, Skip, Throttled, TimedOut};
pub use official::{shared, sink};
pub use outcome::{Message, NackOptions, Outcome, Outcomes, Response, ResponseType};
pub use pod::Pod;
pub use retry::Retry;
pub use run::run;
pub use server::{ByRole, Server, ServerError, ServerExtras};
pub use sinker::{BoxSinker, Context, Datums, Sinker, from_fn, via_datums};
pub use udsink_proto::Role;

/// What the macros expand to, and the hook for `udsink-telemetry`.
#[doc(hidden)]
pub mod __private {
    pub use tracing::warn;

    pub use crate::telemetry::log::Throttle;
    pub use crate::telemetry::spans::{MessageSpans, TRACER, Tracer};
}
