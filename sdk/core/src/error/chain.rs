//! An error's chain of sources, and the markers that classify it.

use std::time::Duration;
use std::{error::Error, fmt};

/// Any error, as handlers return it. `?` converts to it.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// What a handler said of an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Poison { kind: Option<&'static str> },
    Throttled { retry_after: Option<Duration> },
    TimedOut,
    Skip,
}

/// Wrappers such as a boxed `anyhow::Error` hide their top error's type, but not its source's. So
/// an error's class is a source of this type.
#[derive(Debug)]
pub(super) struct Marker {
    pub(super) reason: Option<BoxError>,
    pub(super) class: Class,
}

impl Marker {
    pub(super) fn new(reason: BoxError, class: Class) -> Self {
        let reason = Some(reason);
        Self { reason, class }
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.class {
            Class::Poison { .. } => "the message is poison",
            Class::Throttled { .. } => "the destination is overloaded",
            Class::TimedOut => "the call timed out",
            Class::Skip => "the message needs no write",
        })
    }
}

impl Error for Marker {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.reason.as_ref()?.source()
    }
}

/// Makes a struct around a [`Marker`] an error that reads as the one that it marks.
macro_rules! marked_error {
    ($name:ident) => {
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                (self.0.reason.iter()).try_for_each(|reason| reason.fmt(f))
            }
        }

        impl std::error::Error for $name {
            fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
                Some(&self.0)
            }
        }
    };
}
pub(super) use marked_error;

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

pub(super) fn chain<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// Every class that the error was given, the outermost first.
pub(super) fn classes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = Class> + 'a {
    chain(error).filter_map(|error| Some(error.downcast_ref::<Marker>()?.class))
}
