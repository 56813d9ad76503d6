use std::time::Duration;
use std::{error::Error, fmt, io};

use super::chain::{BoxError, Marker, chain};

/// An error that says that the destination is overloaded, and the message is not to blame.
///
/// It is retried like any other error. With `.adaptive_concurrency` it also lowers the limit, and
/// with `.retry` its [`retry_after`](Self::retry_after) pauses every call. Like
/// [`Poison`](crate::Poison), it is recognised anywhere in a chain of sources.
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
///
/// A time-out lowers the limit too, if it is tokio's, tower's or an [`io::ErrorKind::TimedOut`].
#[derive(Debug)]
pub struct Throttled(Marker<Option<Duration>>);

impl Throttled {
    /// Marks an error, or a text, as a sign of overload.
    pub fn new(reason: impl Into<BoxError>) -> Self {
        Self(Marker::new(reason.into(), None))
    }

    /// Says how long the destination asked to be left alone, as by HTTP's `Retry-After`.
    #[must_use]
    pub fn retry_after(mut self, wait: Duration) -> Self {
        self.0.class = Some(wait);
        self
    }

    /// Whether `error` is or wraps a `Throttled`.
    pub fn is_in(error: &(dyn Error + 'static)) -> bool {
        throttling(error).is_some()
    }
}

/// If the error is a `Throttled`, its time to wait.
pub(crate) fn throttling(error: &(dyn Error + 'static)) -> Option<Option<Duration>> {
    let marker = chain(error).find_map(|error| error.downcast_ref::<Marker<Option<Duration>>>());
    marker.map(|marker| marker.class)
}

pub(crate) fn is_time_out(error: &(dyn Error + 'static)) -> bool {
    chain(error).any(|error| {
        let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
        kind == Some(io::ErrorKind::TimedOut)
            || error.is::<tokio::time::error::Elapsed>()
            || error.is::<tower::timeout::error::Elapsed>()
    })
}

impl fmt::Display for Throttled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.reason.fmt(f)
    }
}

impl Error for Throttled {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}
