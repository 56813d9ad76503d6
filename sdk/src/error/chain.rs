//! An error's chain of sources, and the markers that classify it.

use std::time::Duration;
use std::{error::Error, fmt};

/// Any error, as handlers return it. `?` converts to it.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// Wrappers such as a boxed `anyhow::Error` hide their top error's type, but not its source's. So
/// a class is a source of this type: of `()` for poison, and of a time to wait for throttling.
#[derive(Debug)]
pub(super) struct Marker<C> {
    pub(super) reason: BoxError,
    pub(super) class: C,
}

impl<C> Marker<C> {
    pub(super) fn new(reason: BoxError, class: C) -> Self {
        Self { reason, class }
    }
}

impl fmt::Display for Marker<()> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the message is poison")
    }
}

impl fmt::Display for Marker<Option<Duration>> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the destination is overloaded")
    }
}

impl<C: fmt::Debug> Error for Marker<C>
where
    Self: fmt::Display,
{
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.reason.source()
    }
}

/// An error with its causes, on one line: the top error alone is often just "db error".
///
/// ```
/// let error = anyhow::anyhow!("connection refused").context("db error");
/// assert_eq!(udsink::connector::describe(&*error), "db error: connection refused");
/// ```
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let is_marker = |cause: &(dyn Error + 'static)| {
        cause.is::<Marker<()>>() || cause.is::<Marker<Option<Duration>>>()
    };
    let mut text = error.to_string();
    for cause in chain(error).skip(1).filter(|&cause| !is_marker(cause)) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

pub(super) fn chain<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}
