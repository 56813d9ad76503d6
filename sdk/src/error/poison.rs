use std::{error::Error, fmt};

/// Any error, as handlers return it. `?` converts to it.
pub type BoxError = Box<dyn Error + Send + Sync>;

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
pub struct Poison(Marker);

/// Wrappers such as a boxed `anyhow::Error` hide their top error's type, but not its source's.
#[derive(Debug)]
struct Marker(BoxError);

impl Poison {
    /// Marks an error, or a text, as poison.
    pub fn new(reason: impl Into<BoxError>) -> Self {
        Self(Marker(reason.into()))
    }

    /// Whether `error` is or wraps a `Poison`. A tower retry policy should let those through.
    pub fn is_in(error: &(dyn Error + 'static)) -> bool {
        chain(error).any(|error| error.is::<Marker>())
    }
}

impl fmt::Display for Poison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.0.fmt(f)
    }
}

impl Error for Poison {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the message is poison")
    }
}

impl Error for Marker {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source()
    }
}

/// An error with its causes, on one line: the top error alone is often just "db error".
///
/// ```
/// let error = anyhow::anyhow!("connection refused").context("db error");
/// assert_eq!(udsink::connector::describe(&*error), "db error: connection refused");
/// ```
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in chain(error).skip(1).filter(|cause| !cause.is::<Marker>()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}
