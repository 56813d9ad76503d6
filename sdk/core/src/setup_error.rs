use std::fmt;

use crate::BoxError;

/// A sink could not get the directory, the address or the URL that it was given.
#[derive(thiserror::Error)]
#[error("cannot {action}: {source}")]
pub struct SetupError {
    action: String,
    source: BoxError,
}

impl SetupError {
    /// An error that reads "cannot `action`: `cause`".
    ///
    /// ```
    /// use udsink::connector::SetupError;
    ///
    /// let error = SetupError::new("connect to the broker", "BROKER_URL is not set");
    /// assert_eq!(error.to_string(), "cannot connect to the broker: BROKER_URL is not set");
    /// ```
    pub fn new(action: impl Into<String>, cause: impl Into<BoxError>) -> Self {
        Self {
            action: action.into(),
            source: cause.into(),
        }
    }
}

/// The same as `Display`, because this is what a `main` that returns the error prints.
impl fmt::Debug for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
