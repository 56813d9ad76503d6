//! The suite and its launcher, against the broken sink.

mod suite_fairness;
mod suite_faults;
mod suite_launch;
mod suite_rules;

use udsink_conformance::{Check, Profile, launch::Subject};

const SINK: &str = env!("CARGO_BIN_EXE_broken-sink");

fn sink(fault: &str) -> Subject {
    Subject::command([SINK, fault])
}

fn sdk(fault: &str) -> Check {
    Check::new(sink(fault)).profile(Profile::Sdk).strict(true)
}
