//! The class of an error, and the markers that give it one.

use std::error::Error;
use std::time::Duration;
use std::{fmt, io};

use super::panic::Panic;

/// Any error, as handlers return it. `?` converts to it.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// What an error says of a call, and so what a sink does next.
///
/// A handler gives an error its class by wrapping it in [`Poison`](crate::Poison),
/// [`Throttled`](crate::Throttled) or another of the types named below. The class is found anywhere
/// in a chain of sources, so anyhow, thiserror or a tower layer may wrap the error again.
///
/// ```
/// use udsink::{ErrorClass, Throttled};
///
/// let error = anyhow::Error::from(Throttled::new("429")).context("cannot post the order");
/// assert_eq!(ErrorClass::of(&*error), ErrorClass::Throttled);
/// assert_eq!(ErrorClass::of(&std::io::Error::other("disk full")), ErrorClass::Failed);
/// ```
///
/// If a chain has several classes, the one that comes first in this list counts. So an error that
/// says anywhere that it will pass is never poison.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ErrorClass {
    /// The message needs no write: [`Skip`](crate::Skip).
    Skip,
    /// The destination is overloaded: [`Throttled`](crate::Throttled).
    Throttled,
    /// The call took too long, and may still be applied: [`TimedOut`](crate::TimedOut).
    TimedOut,
    /// The destination refused the message, but the fault may not be the message's:
    /// [`Poison::suspected`](crate::Poison::suspected).
    Suspected,
    /// The message is bad: [`Poison`](crate::Poison).
    Poison,
    /// The messages must be sent in smaller calls: [`Split`](crate::connector::Split), or a panic.
    Split,
    /// Anything else. Another try may work.
    Failed,
}

impl ErrorClass {
    /// The class of an error.
    pub fn of(error: &(dyn Error + 'static)) -> Self {
        if let Some(class) = markers(error).map(|marker| marker.class).min() {
            class
        } else if chain(error).any(is_foreign_timeout) {
            Self::TimedOut
        } else if error.is::<Panic>() {
            Self::Split
        } else {
            Self::Failed
        }
    }

    /// Whether an error of this class is about one message, and not about its call.
    pub(crate) fn is_refusal(self) -> bool {
        matches!(self, Self::Skip | Self::Suspected | Self::Poison)
    }

    /// Whether an error of this class is about the moment, so that not even a converter's is poison.
    pub(crate) fn will_pass(self) -> bool {
        matches!(self, Self::Throttled | Self::TimedOut)
    }
}

fn is_foreign_timeout(error: &(dyn Error + 'static)) -> bool {
    let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    kind == Some(io::ErrorKind::TimedOut)
        || error.is::<tokio::time::error::Elapsed>()
        || error.is::<tower::timeout::error::Elapsed>()
}

/// Wrappers such as a boxed `anyhow::Error` hide their top error's type, but not its source's. So
/// an error's class is a source of this type.
#[derive(Debug)]
pub(super) struct Marker {
    pub(super) reason: Option<BoxError>,
    pub(super) class: ErrorClass,
    pub(super) kind: Option<&'static str>,
    pub(super) retry_after: Option<Duration>,
    pub(super) needs_smaller_calls: bool,
}

impl Marker {
    pub(super) const fn new(class: ErrorClass, reason: Option<BoxError>) -> Self {
        Self {
            reason,
            class,
            kind: None,
            retry_after: None,
            needs_smaller_calls: false,
        }
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.class {
            ErrorClass::Skip => "the message needs no write",
            ErrorClass::Throttled => "the destination is overloaded",
            ErrorClass::TimedOut => "the call timed out",
            ErrorClass::Suspected => "the message may be poison",
            ErrorClass::Poison => "the message is poison",
            ErrorClass::Split => "the call must be split",
            ErrorClass::Failed => "the call failed",
        })
    }
}

impl Error for Marker {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.reason.as_ref()?.source()
    }
}

/// Makes a struct around a boxed [`Marker`] an error that reads as the one that it marks.
macro_rules! marked_error {
    ($name:ident) => {
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match &self.0.reason {
                    Some(reason) => reason.fmt(f),
                    None => Ok(()),
                }
            }
        }

        impl std::error::Error for $name {
            fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
                Some(&*self.0)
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

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// Every marker that the error was given, the outermost first.
pub(super) fn markers<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a Marker> {
    chain(error).filter_map(|error| error.downcast_ref())
}
