//! The rest of what a sink written for the official `numaflow` crate imports.

pub use crate::{NackOptions, ServerExtras};

/// The tag with which Numaflow's other user-defined functions drop a message. It means nothing
/// to a sink.
pub const DROP: &str = "U+005C__DROP__";
/// The tag with which Numaflow's other user-defined functions hand a message back. A sink uses
/// [`Response::nack`](crate::Response::nack).
pub const NACK: &str = "U+005C__NACK__";
