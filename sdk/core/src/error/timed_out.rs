use std::error::Error;

use super::class::{BoxError, ErrorClass, Marker, marked_error};

/// An error that says that the call took too long, for a time-out that the destination reports.
///
/// The sink then makes smaller calls and fewer at once, as it does when its own time-out ends a
/// call. The time-out errors of tokio and tower, and [`std::io::ErrorKind::TimedOut`], are
/// recognised without this wrapper.
///
/// ```
/// use udsink::{BoxError, TimedOut};
///
/// fn classify(sql_state: &str, message: String) -> BoxError {
///     match sql_state {
///         // PostgreSQL's `statement_timeout`.
///         "57014" => TimedOut::new(message).into(),
///         _ => message.into(),
///     }
/// }
/// assert!(TimedOut::is_in(&*classify("57014", "canceling statement".into())));
/// ```
#[derive(Debug)]
pub struct TimedOut(Box<Marker>);
marked_error!(TimedOut);

impl TimedOut {
    /// Marks an error, or a text, as a time-out.
    pub fn new(reason: impl Into<BoxError>) -> Self {
        let marker = Marker::new(ErrorClass::TimedOut, Some(reason.into()));
        Self(Box::new(marker))
    }

    /// Whether `error` is or wraps a time-out: this one, tokio's, tower's or the system's.
    pub fn is_in(error: &(dyn Error + 'static)) -> bool {
        ErrorClass::of(error) == ErrorClass::TimedOut
    }
}
