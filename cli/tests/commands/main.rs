//! The `udsink` command, run as a user runs it.

mod bench;
mod puppet;
mod stage;
