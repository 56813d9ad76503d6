//! What `telemetry::init` sets up. It is global, so each test starts a sink in a process of its own.
//!
//! The tests in `real` need outside programs, and `.ci/steps/servers/telemetry.sh` runs them.
#![cfg(all(feature = "otlp", feature = "stdout"))]

mod catalog;
mod export;
mod logs;
mod metrics;
mod real;
mod receiver;
mod sink;
mod spans;
mod subject;
mod variables;
