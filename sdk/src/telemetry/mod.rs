//! Logs and metrics.

pub(crate) mod fault;
pub(crate) mod log;
pub(crate) mod metrics;
pub(crate) mod propagation;

// Other modules use those that their features need.
#[allow(unused_imports)]
pub(crate) use {
    log::{truncate, warn_throttled},
    metrics::{count, gauge, sample},
};
