//! The short crash test, and what else only a process of `Windowed` can show.

mod crash_runs;
mod crash_store;

const SUBJECT: &str = env!("CARGO_BIN_EXE_crash-subject");
