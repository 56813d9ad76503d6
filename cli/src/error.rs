//! The error that decides the exit status.

/// A sink's fault or an interruption, for which the exit status is 1. For any other error it is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Failed(pub(crate) String);
