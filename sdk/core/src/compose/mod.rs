//! Sinkers made of other sinkers.

mod best_effort;
mod branch;
mod fan_out;
mod glob;
mod retry_memory;
mod router;
mod stage;
mod waves;

pub use fan_out::FanOut;
pub use glob::InvalidGlob;
pub use router::{Router, Subscription, Unmatched};
pub use stage::stage;
