//! Write user-defined sinks for [Numaflow](https://numaflow.numaproj.io).

mod base;
mod datum;
mod server;
pub mod shared;
pub mod sink;
pub mod testing;

pub use async_trait::async_trait;
pub use base::{
    BoxError, Context, Datums, KeyValueGroup, Lost, Message, NackOptions, Outcome, Outcomes, Pod,
    Poison, Response, ResponseType, Sinker, via_datums,
};
pub use datum::{Datum, DecodeError, Fingerprint, SinkRequest, SystemMetadata, UserMetadata};
pub use server::{Server, ServerError, ServerExtras};
pub use udsink_proto::Role;
