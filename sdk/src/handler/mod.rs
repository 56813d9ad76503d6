//! Adapters that make a [`Sinker`](crate::Sinker) of a closure or a tower service.

mod batch;
mod each;
mod input;
mod layered;
mod policy;
mod progress;
mod reply;
mod service;

pub use batch::{BatchSink, batch, batch_service};
pub use each::{EachSink, each, each_service};
pub use input::{Batch, Item};
pub use layered::layered;
pub use policy::OnPoison;
pub(crate) use progress::Progress;
pub use reply::IntoOutcomes;
