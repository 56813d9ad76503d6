//! The directories that the test and its subject agree on.

/// The file sink's root.
pub const FILES: &str = "files";
/// What the window handler writes.
pub const WINDOWS: &str = "windows";
/// Has an empty file `KIND.MARK` for each fault that the subject has injected.
pub const FAULTS: &str = "faults";
