//! The delivery driver: a handler classifies, and this acts.
//!
//! `driver` runs one batch's calls. `ledger` knows what has become of its messages, with `queue`
//! for which may go next and `bisect` for a call that is being narrowed down. `gate` is what all
//! batches and streams share: the `limit`, the `breaker` and a pause. No part spawns a task.

mod bisect;
mod breaker;
mod driver;
mod fault;
mod gate;
mod hold;
mod key_order;
mod ledger;
mod limit;
mod metrics;
mod options;
mod queue;
mod retry;
mod subset;
mod tries;

pub(crate) use driver::{Calls, Driver};
pub use key_order::KeyOrder;
pub(crate) use ledger::Messages;
pub(crate) use options::Concurrency;
pub use retry::Retry;
pub(crate) use subset::Subset;
