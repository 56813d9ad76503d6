//! The trait, the types that it takes and returns, and what every layer above shares.

mod bridge;
mod context;
mod datums;
mod feeder;
mod ids;
mod legal;
mod message;
mod outcome;
mod outcomes;
mod pod;
mod poison;
mod response;
mod sinker;
pub(crate) mod telemetry;
pub(crate) mod unwind;

pub use bridge::via_datums;
pub use context::Context;
pub use datums::{Datums, Lost};
pub(crate) use ids::Ids;
pub(crate) use legal::legalise;
pub use message::{KeyValueGroup, Message};
pub(crate) use outcome::Kind;
pub use outcome::Outcome;
pub use outcomes::Outcomes;
pub use pod::Pod;
pub(crate) use poison::describe;
pub use poison::{BoxError, Poison};
pub use response::{NackOptions, Response, ResponseType};
pub use sinker::Sinker;
pub(crate) use sinker::{DynSinker, guarded};
