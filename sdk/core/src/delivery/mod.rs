//! The delivery driver: a handler says what happened, and this acts on it.
//!
//! `driver` splits a batch by partition, and `dispatch` makes the calls for each part.
//!
//! There are two kinds of state, and an `answer` changes both. The `destination_state` outlives
//! batches: it holds the `limit`, the `call_size`, the `breaker`, a pause and the budget for
//! diverting. The `batch_state` holds each message's `tries`, and a `queue` of the messages that may
//! be sent next. Nothing here spawns a task.

mod answer;
mod batch_state;
mod breaker;
mod call_size;
mod calls;
mod destination;
mod destination_state;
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
