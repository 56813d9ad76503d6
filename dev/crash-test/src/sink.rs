use std::{ffi::OsString, fmt, path::Path};

use clap::ValueEnum;

/// The sinks that `crash-subject` can be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Sink {
    /// The file sink, with a file for each key, and rotation.
    Files,
    /// `Windowed`, with a handler that writes a file for each window.
    Windowed,
    /// A `FanOut` of those two.
    FanOut,
    /// Faulty: it acknowledges a batch, and writes it two batches later or when it stops.
    AcksEarly,
    /// Faulty: `Windowed`, with a handler that succeeds before it has written.
    HandlerAcksEarly,
}

impl Sink {
    /// Whether it writes to [`FILES`](crate::names::FILES).
    pub fn has_files(self) -> bool {
        matches!(self, Self::Files | Self::FanOut | Self::AcksEarly)
    }

    /// Whether it writes to [`WINDOWS`](crate::names::WINDOWS).
    pub fn has_windows(self) -> bool {
        matches!(self, Self::Windowed | Self::FanOut | Self::HandlerAcksEarly)
    }

    /// The command that runs this sink, with its destination and its state in `dir`.
    pub fn command(self, subject: &Path, dir: &Path) -> Vec<OsString> {
        vec![subject.into(), self.to_string().into(), dir.into()]
    }
}

impl fmt::Display for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value()
            .map_or(Ok(()), |value| f.pad(value.get_name()))
    }
}
