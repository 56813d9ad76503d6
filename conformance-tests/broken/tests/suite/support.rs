use udsink_conformance::{Check, Profile, launch::Subject};

pub(crate) const SINK: &str = env!("CARGO_BIN_EXE_broken-sink");

pub(crate) fn sink(fault: &str) -> Subject {
    Subject::command([SINK, fault])
}

pub(crate) fn sdk(fault: &str) -> Check {
    Check::new(sink(fault)).profile(Profile::Sdk).strict(true)
}
