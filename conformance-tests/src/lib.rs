//! The black-box conformance suite for Numaflow sinks.

pub mod input;
pub mod launch;
