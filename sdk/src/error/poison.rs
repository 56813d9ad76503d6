use std::{error::Error, fmt};

use super::chain::{BoxError, Marker, chain};

/// An error that says that the data is bad, so that no retry can help.
///
/// Any other error from a handler is retried. This one sends the message to the fallback sink,
/// unless [`OnPoison`](crate::OnPoison) says otherwise. It is recognised anywhere in a chain of
/// sources, so it may be wrapped by anyhow, thiserror or a tower layer.
///
/// ```
/// fn check(cents: i64) -> Result<(), udsink::BoxError> {
///     if cents < 0 {
///         return Err(udsink::Poison::new("the price is negative").into());
///     }
///     Ok(())
/// }
/// assert!(udsink::Poison::is_in(&*check(-1).unwrap_err()));
/// ```
#[derive(Debug)]
pub struct Poison(Marker<()>);

impl Poison {
    /// Marks an error, or a text, as poison.
    pub fn new(reason: impl Into<BoxError>) -> Self {
        Self(Marker::new(reason.into(), ()))
    }

    /// Whether `error` is or wraps a `Poison`. A tower retry policy should let those through.
    pub fn is_in(error: &(dyn Error + 'static)) -> bool {
        chain(error).any(|error| error.is::<Marker<()>>())
    }
}

impl fmt::Display for Poison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.reason.fmt(f)
    }
}

impl Error for Poison {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}
