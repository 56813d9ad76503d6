//! The delivery driver: a handler says what happened, and this acts on it.
//!
//! `driver` splits a batch by partition, and `dispatch` makes the calls for each part.
//!
//! There are two kinds of state. `destination` outlives batches and is shared by streams. It holds
//! the `limit`, the `call_size`, the `breaker`, a pause and the budget for diverting. `batch_state`
//! holds each message's `tries`, and a `queue` of the messages that may be sent next. An `answer`
//! changes both. Nothing here spawns a task.

mod answer;
mod batch_state;
mod breaker;
mod call_size;
mod calls;
mod destination;
mod dispatch;
mod driver;
mod key_order;
mod last_message;
mod limit;
mod metrics;
mod options;
mod outage;
mod partitions;
mod queue;
mod retry;
mod shared;
mod slots;
mod subset;
mod tries;

pub(crate) use calls::{Calls, Messages, Partition};
pub(crate) use driver::Driver;
pub use key_order::KeyOrder;
pub(crate) use options::{Concurrency, DEFAULT_TIMEOUT, Options, within};
pub use retry::Retry;
pub(crate) use subset::Subset;
