use std::error::Error;
use std::time::Duration;

use super::chain::{BoxError, Class, Marker, classes, marked_error};

/// An error that says that the destination is overloaded, and the message is not to blame.
///
/// The sink slows down, and tries the message again. Like [`Poison`](crate::Poison), this error is
/// recognised anywhere in a chain of sources.
///
/// ```
/// use std::time::Duration;
/// use udsink::{BoxError, Poison, Throttled};
///
/// fn classify(status: u16) -> Result<(), BoxError> {
///     match status {
///         200..300 => Ok(()),
///         400 => Err(Poison::new("400 Bad Request").into()),
///         429 => Err(Throttled::new("429").retry_after(Duration::from_secs(1)).into()),
///         _ => Err(format!("the service answered {status}").into()),
///     }
/// }
/// assert!(Throttled::is_in(&*classify(429).unwrap_err()));
/// ```
#[derive(Debug)]
pub struct Throttled(Marker);
marked_error!(Throttled);

impl Throttled {
    /// Marks an error, or a text, as a sign of overload.
    pub fn new(reason: impl Into<BoxError>) -> Self {
        let class = Class::Throttled { retry_after: None };
        Self(Marker::new(reason.into(), class))
    }

    /// Says how long the destination asked to be left alone, as by HTTP's `Retry-After`. No call
    /// goes to it for that long, up to [`Retry::max_retry_after`](crate::Retry::max_retry_after).
    #[must_use]
    pub fn retry_after(mut self, wait: Duration) -> Self {
        let retry_after = Some(wait);
        self.0.class = Class::Throttled { retry_after };
        self
    }

    /// Whether `error` is or wraps a `Throttled`.
    pub fn is_in(error: &(dyn Error + 'static)) -> bool {
        throttling(error).is_some()
    }

    /// The [time to wait](Self::retry_after) of the `Throttled` that `error` is or wraps.
    pub fn retry_after_in(error: &(dyn Error + 'static)) -> Option<Duration> {
        throttling(error).flatten()
    }
}

/// If the error is a `Throttled`, its time to wait.
pub(crate) fn throttling(error: &(dyn Error + 'static)) -> Option<Option<Duration>> {
    classes(error).find_map(|class| match class {
        Class::Throttled { retry_after } => Some(retry_after),
        _ => None,
    })
}
