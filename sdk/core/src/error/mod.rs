//! How a handler says what went wrong, and what becomes of poison.

pub(crate) mod budget;
mod chain;
mod diverter;
mod on_poison;
pub(crate) mod panic;
mod poison;
mod skip;
mod throttled;
mod timed_out;

pub use chain::{BoxError, describe};
pub use diverter::Diverter;
pub use on_poison::OnPoison;
pub(crate) use on_poison::is_refusal;
pub use poison::Poison;
pub use skip::Skip;
pub use throttled::Throttled;
pub(crate) use throttled::throttling;
pub use timed_out::TimedOut;
