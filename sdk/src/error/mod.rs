//! How a handler says what went wrong.

mod on_poison;
pub(crate) mod panic;
mod poison;

pub use on_poison::OnPoison;
pub use poison::{BoxError, Poison, describe};
