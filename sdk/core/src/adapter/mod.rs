//! Adapters that make a [`Sinker`](crate::Sinker) of a closure, a tower service or some workers.
//!
//! The functions are also at the crate's root. Their options are methods of the sinkers that they
//! return: [`BatchSink`], [`EachSink`] and [`Pool`].

mod batch;
mod builder;
mod each;
mod input;
mod intake;
mod layered;
mod pool;
mod reply;
mod worker;
mod worker_slot;
mod workers;

pub use batch::{BatchSink, batch, batch_service};
pub use each::{EachSink, each, each_service};
pub use input::{Batch, Item};
pub use layered::layered;
pub use pool::{Pool, pool};
pub use reply::IntoOutcomes;
pub use worker::Worker;
pub use workers::Grouping;
