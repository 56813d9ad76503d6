//! The trait, what it takes, and the bridge between its two methods.

mod bridge;
mod context;
mod datums;
mod feeder;
mod ids;
#[expect(clippy::module_inception, reason = "one type a file")]
mod sinker;

pub use bridge::via_datums;
pub use context::Context;
pub use datums::{Datums, Lost};
pub(crate) use ids::Ids;
pub use sinker::Sinker;
pub(crate) use sinker::{DynSinker, guarded};
