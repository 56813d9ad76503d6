//! What the core reports: log lines, metrics, spans and lasting faults.

pub(crate) mod delivery;
pub(crate) mod fault;
pub(crate) mod log;
pub(crate) mod metrics;
pub(crate) mod propagation;
pub(crate) mod spans;

pub(crate) use self::log::warn_throttled;
pub(crate) use self::metrics::{count, gauge, sample};
