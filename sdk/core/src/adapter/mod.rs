//! Adapters that make a [`Sinker`](crate::Sinker) of a closure, a tower service or some workers.
//!
//! The functions are also at the crate's root. Their options are methods of the sinkers that they
//! return: [`Adapter`] and [`Pool`].

mod batch;
mod builder;
mod each;
mod input;
mod intake;
mod layered;
mod plan;
mod pool;
mod reply;
mod values;
mod worker;
mod worker_slot;
mod workers;

pub use batch::{BatchSink, batch, batch_service};
pub use builder::Adapter;
pub(crate) use builder::service_of;
pub use each::{EachSink, each, each_service};
pub use input::{Batch, Item};
pub use layered::layered;
pub use pool::{Pool, pool};
pub use reply::IntoOutcomes;
pub use values::NewValue;
pub use worker::Worker;
pub use workers::Grouping;
