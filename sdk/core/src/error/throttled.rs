use std::error::Error;
use std::time::Duration;

use super::class::{BoxError, ErrorClass, Marker, marked_error, markers};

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
pub struct Throttled(Box<Marker>);
marked_error!(Throttled);

impl Throttled {
    /// Marks an error, or a text, as a sign of overload.
    pub fn new(reason: impl Into<BoxError>) -> Self {
        let marker = Marker::new(ErrorClass::Throttled, Some(reason.into()));
        Self(Box::new(marker))
    }

    /// Says how long the destination asked to be left alone, as by HTTP's `Retry-After`. No call
    /// goes to it for that long, up to [`Retry::max_retry_after`](crate::Retry::max_retry_after).
    #[must_use]
    pub fn retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self
    }

    /// Says that the destination had no room for a call of this size, so that waiting alone may
    /// never help. Later calls have half as many messages.
    #[must_use]
    pub fn smaller_calls(mut self) -> Self {
        self.0.needs_smaller_calls = true;
        self
    }

    /// Whether `error` is or wraps a `Throttled`.
    pub fn is_in(error: &(dyn Error + 'static)) -> bool {
        ErrorClass::of(error) == ErrorClass::Throttled
    }

    /// The [time to wait](Self::retry_after) of the `Throttled` that `error` is or wraps.
    pub fn retry_after_in(error: &(dyn Error + 'static)) -> Option<Duration> {
        markers(error).find_map(|marker| marker.retry_after)
    }

    /// Whether `error` is or wraps a `Throttled` that asks for [smaller calls](Self::smaller_calls).
    pub fn smaller_calls_in(error: &(dyn Error + 'static)) -> bool {
        markers(error).any(|marker| marker.needs_smaller_calls)
    }
}
