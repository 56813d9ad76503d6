//! How a handler says what went wrong.

mod chain;
mod on_poison;
pub(crate) mod panic;
mod poison;
mod throttled;

pub use chain::{BoxError, describe};
pub use on_poison::OnPoison;
pub use poison::Poison;
pub use throttled::Throttled;
pub(crate) use throttled::{is_time_out, throttling};
