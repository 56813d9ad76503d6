//! The delivery driver: a handler says what happened, and this acts on it.
//!
//! `driver` is the only file that waits. It asks `step` what to do next, and does it. The rest is
//! plain state, of two kinds. A sinker's `state` outlives batches: it has a `destination` for each
//! partition, and what holds for them all is in `overall`. A `batch` has a `share` of messages for
//! each destination. `record` applies each answer to both kinds. Nothing here spawns a task.

mod agenda;
mod batch;
mod blame;
mod breaker;
mod call_size;
mod calls;
mod destination;
mod driver;
mod fences;
mod limit;
mod options;
mod outage;
mod overall;
mod partitions;
mod queue;
mod record;
mod report;
mod share;
mod state;
mod step;
mod subset;
mod tries;

pub(crate) use calls::{Calls, Messages, Partition};
pub(crate) use driver::{Delivered, Driver};
pub(crate) use options::{Concurrency, DEFAULT_TIMEOUT, Options, Order, within};
pub(crate) use subset::Subset;
