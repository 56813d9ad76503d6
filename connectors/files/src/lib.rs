//! Sinks that write to files and to stdout, and the conversion of JSON to CSV.
//!
//! Use them through the crate `udsink`, whose features have the same names as this crate's.

#[cfg(any(feature = "files", feature = "stdout"))]
mod blocking;
#[cfg(feature = "csv")]
pub mod convert;
#[cfg(feature = "dead-letters")]
mod dead_letters;
#[cfg(any(feature = "files", feature = "stdout"))]
mod encode;
#[cfg(feature = "files")]
mod files;
#[cfg(feature = "stdout")]
mod stdout;

/// What the crate `udsink` has in `udsink::sinks`.
pub mod sinks {
    #[cfg(feature = "dead-letters")]
    pub use crate::dead_letters::DeadLetters;
    #[cfg(feature = "files")]
    pub use crate::files::{Csv, Files, Format};
    #[cfg(feature = "stdout")]
    pub use crate::stdout::Stdout;
}
