//! `udsink verify`, run as a user runs it.

mod client;
mod destination;
mod examples;
mod image;
mod proxy;
mod reports;
mod scratch;
mod seeds;
mod signals;
mod sinks;
mod usage;
mod verdicts;
