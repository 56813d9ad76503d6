//! Adapters that make a [`Sinker`](crate::Sinker) of a closure or a tower service.

mod batch;
mod each;
mod input;
mod layered;
mod pool;
mod reply;
mod service;
mod worker;

pub use batch::{BatchSink, batch, batch_service};
pub use each::{EachSink, each, each_service};
pub use input::{Batch, Item};
pub use layered::layered;
pub use pool::{Grouping, Pool, pool};
pub use reply::IntoOutcomes;
pub use worker::Worker;
