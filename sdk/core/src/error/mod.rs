//! How a handler says what went wrong, and what becomes of poison.

pub(crate) mod budget;
mod class;
mod diverter;
mod on_poison;
pub(crate) mod panic;
mod poison;
mod skip;
mod split;
mod throttled;
mod timed_out;

pub use class::{BoxError, ErrorClass, describe};
pub use diverter::Diverter;
pub use on_poison::OnPoison;
pub use poison::Poison;
pub(crate) use poison::suspicion;
pub use skip::Skip;
pub use split::Split;
pub use throttled::Throttled;
pub use timed_out::TimedOut;
