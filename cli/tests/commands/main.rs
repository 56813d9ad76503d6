//! The `udsink` command, run as a user runs it.

mod bench;
mod flags;
mod help;
mod new;
mod run_input;
mod run_lifecycle;
mod run_routing;
mod scratch;
mod scripted;
mod sdk_defaults;
mod sdk_sink;
mod signals;
