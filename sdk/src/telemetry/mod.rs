//! Logs and metrics.

mod log;
mod metrics;

pub(crate) use log::warn_throttled;
pub use log::{Throttle, truncate};
pub(crate) use metrics::sample;
pub use metrics::{count, gauge};
