use std::{fmt, io};

/// A sink could not get the directory, the address or the URL that it was given.
#[derive(thiserror::Error)]
#[error("cannot {action}: {source}")]
pub struct SetupError {
    pub(super) action: String,
    pub(super) source: io::Error,
}

/// The same as `Display`, because this is what a `main` that returns the error prints.
impl fmt::Debug for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
