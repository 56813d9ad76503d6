//! Cargo does not let a crate depend on itself under another name, so this one stands between.

pub use udsink_core::*;
