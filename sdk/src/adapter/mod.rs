//! Adapters that make a [`Sinker`](crate::Sinker) of a closure, a tower service or some workers.

mod batch;
mod builder;
mod close_signal;
mod each;
mod input;
mod layered;
mod pool;
mod reply;
mod worker;
mod worker_slot;

pub use batch::{BatchSink, batch, batch_service};
pub use each::{EachSink, each, each_service};
pub use input::{Batch, Item};
pub use layered::layered;
pub use pool::{Grouping, Pool, pool};
pub use reply::IntoOutcomes;
pub use worker::Worker;
