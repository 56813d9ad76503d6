//! `udsink verify`, run as a user runs it.

mod append;
mod client;
mod destination;
mod examples;
mod image;
mod proxy;
mod registry;
mod reports;
mod scratch;
mod seeds;
mod signals;
mod sinks;
mod table;
mod updates;
mod usage;
mod verdicts;
