//! The error of a step that comes before the request.

use std::time::Duration;

use udsink_core::{BoxError, ErrorClass, Throttled};

/// A step before the request has failed, such as fetching a token. No message is to blame.
///
/// It is not an `Error`, so that `?` turns it into one of the right class.
#[derive(Debug, Clone)]
pub(crate) struct NotSent {
    pub(crate) text: String,
    is_throttled: bool,
    retry_after: Option<Duration>,
}

impl NotSent {
    /// Keeps from `cause` only whether to slow down.
    pub(crate) fn new(text: String, cause: &BoxError) -> Self {
        Self {
            text,
            is_throttled: ErrorClass::of(&**cause) == ErrorClass::Throttled,
            retry_after: Throttled::retry_after_in(&**cause),
        }
    }
}

impl From<NotSent> for BoxError {
    fn from(error: NotSent) -> Self {
        if error.is_throttled {
            throttled(error.text, error.retry_after).into()
        } else {
            error.text.into()
        }
    }
}

pub(crate) fn throttled(reason: impl Into<BoxError>, retry_after: Option<Duration>) -> Throttled {
    match retry_after {
        Some(wait) => Throttled::new(reason).retry_after(wait),
        None => Throttled::new(reason),
    }
}
