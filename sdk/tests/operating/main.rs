//! What `telemetry::init` sets up. It is global, so each test starts a sink in a process of its own.
#![cfg(feature = "otlp")]

mod logs;
mod metrics;
mod subject;
mod variables;
