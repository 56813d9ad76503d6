//! Pushes numbered messages through a real sink process while it kills and disturbs it, and then
//! reads the destination back. docs/crash-test.md has the method.

mod audit;
mod fault;
mod lane;
pub mod message;
mod pod;
mod report;
mod run;

use std::{fmt, path::Path};

pub use audit::Audit;
pub use fault::Fault;
pub use report::Report;
pub use run::Plan;

/// The sinks that `crash-subject` can be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Sink {
    /// The file sink, with a file for each key, and rotation.
    Files,
    /// `Windowed`, with a handler that writes a file for each window.
    Windowed,
    /// A `FanOut` of those two.
    FanOut,
    /// Faulty: it acknowledges a batch, and writes it two batches later or when it stops.
    Hasty,
    /// Faulty: `Windowed`, with a handler that succeeds before it has written.
    HastyWindowed,
}

impl Sink {
    fn has_files(self) -> bool {
        matches!(self, Self::Files | Self::FanOut | Self::Hasty)
    }

    fn has_windows(self) -> bool {
        matches!(self, Self::Windowed | Self::FanOut | Self::HastyWindowed)
    }

    /// The command that runs this sink, with its destination and its state in `dir`.
    pub fn command(self, subject: &Path, dir: &Path) -> Vec<std::ffi::OsString> {
        vec![subject.into(), self.to_string().into(), dir.into()]
    }
}

impl fmt::Display for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&name(self))
    }
}

fn name(value: &impl clap::ValueEnum) -> String {
    let value = value.to_possible_value();
    value.map_or_else(String::new, |value| value.get_name().to_owned())
}

/// What the test and its subject agree on.
pub mod names {
    /// The file sink's root, and the header that asks its encoder for a fault.
    pub const FILES: &str = "files";
    /// The window handler's directory, and the header that asks its converter for a fault.
    pub const WINDOWS: &str = "windows";
    /// The header that asks the outermost sinker for a fault.
    pub const TOP: &str = "top";
    /// The file that asks the window handler for a fault. The handler removes it as it obeys.
    pub const ORDER: &str = "order";
    /// The file that exists while the window handler runs.
    pub const FLUSHING: &str = "flushing";
}
