//! What a status means, and the error that says so.

use std::error::Error;
use std::fmt;

use udsink_core::{BoxError, Poison, Throttled, TimedOut};

/// The kind of poison that [`Verdict::MaybeStored`] gives.
pub(crate) const MAYBE_STORED: &str = "maybe_stored";

/// What an HTTP status means for the messages that got it.
///
/// ```
/// use udsink::{Poison, sinks::Verdict};
///
/// assert_eq!(Verdict::of(401), Verdict::Failed);
/// let error = Verdict::of(422).because("no such field").unwrap_err();
/// assert!(Poison::is_in(&*error));
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The destination has them: 2xx.
    Stored,
    /// The data is bad, so no retry can help: 400, 413 and 422. See [`Poison`].
    Poison,
    /// The server refused them, but the fault may be its own: 409. A message goes to the fallback
    /// sink only if it keeps being refused. See [`Poison::suspected`].
    ///
    /// Use it for a server that answers bad data with a 500.
    Suspected,
    /// The server may have stored some or all of them, so none should be sent again. An
    /// [`Http`](crate::sinks::Http) sink sends them all to the fallback sink, as poison of the kind
    /// `maybe_stored`. While the [budget for diverting](udsink_core::OnPoison) is used up, they
    /// wait without being posted again.
    MaybeStored,
    /// The destination is overloaded: 429 and 503. See [`Throttled`].
    Throttled,
    /// The request took too long: 408 and 504. See [`TimedOut`].
    TimedOut,
    /// Another try may work: any other status. That includes 401 and 403, because credentials
    /// rotate, and 404, because every message would get it.
    Failed,
}

impl Verdict {
    /// The usual meaning of a status. For a whole reply, use
    /// [`HttpReply::verdict`](crate::sinks::HttpReply::verdict), which also looks at the body.
    pub fn of(status: u16) -> Self {
        match status {
            200..300 => Self::Stored,
            400 | 413 | 422 => Self::Poison,
            409 => Self::Suspected,
            429 | 503 => Self::Throttled,
            408 | 504 => Self::TimedOut,
            _ => Self::Failed,
        }
    }

    /// The result that a handler returns for this verdict: `Ok` if it is [`Stored`](Self::Stored),
    /// and otherwise an error with this reason.
    ///
    /// A server's words may quote the message, so an [`Http`](crate::sinks::Http) sink shows the reason
    /// only in dead letters and in the debug log.
    pub fn because(self, reason: impl fmt::Display) -> Result<(), BoxError> {
        match self {
            Self::Stored => Ok(()),
            _ => Err(self.mark(reason.to_string().into())),
        }
    }

    /// Like [`because`](Self::because), with a `summary` that may be shown in logs and in
    /// Numaflow's UI. Keep anything that could quote the message in `details`.
    ///
    /// ```
    /// use udsink::sinks::Verdict;
    ///
    /// let error = Verdict::Failed.explain("quota_exceeded", "no room for Ada's order").unwrap_err();
    /// assert_eq!(format!("{error}"), "quota_exceeded");
    /// assert_eq!(format!("{error:#}"), "quota_exceeded: no room for Ada's order");
    /// ```
    pub fn explain(
        self,
        summary: impl fmt::Display,
        details: impl fmt::Display,
    ) -> Result<(), BoxError> {
        match self {
            Self::Stored => Ok(()),
            _ => Err(self.error(summary, details)),
        }
    }

    /// The error of [`explain`](Self::explain), for a verdict that is known to be a refusal.
    pub(crate) fn error(self, summary: impl fmt::Display, details: impl fmt::Display) -> BoxError {
        let explanation = Explanation {
            summary: summary.to_string(),
            details: details.to_string(),
        };
        self.mark(Box::new(Explained {
            explanation,
            // The text of poison is never logged, and a dead letter should have all of it.
            shows_details: self.is_poison(),
        }))
    }

    pub(crate) fn is_poison(self) -> bool {
        matches!(self, Self::Poison | Self::Suspected | Self::MaybeStored)
    }

    fn mark(self, error: BoxError) -> BoxError {
        match self {
            Self::Poison => Poison::new(error).into(),
            Self::Suspected => Poison::new(error).suspected().into(),
            Self::MaybeStored => Poison::new(error).kind(MAYBE_STORED).into(),
            Self::Throttled => Throttled::new(error).into(),
            Self::TimedOut => TimedOut::new(error).into(),
            Self::Stored | Self::Failed => error,
        }
    }
}

/// The verdict with no reason, as [`classify`](crate::sinks::Http::classify) may return it.
impl From<Verdict> for Result<(), BoxError> {
    fn from(verdict: Verdict) -> Self {
        verdict.because("")
    }
}

/// An error whose details show only in its alternate form, `{:#}`.
pub(crate) struct Explanation {
    pub(crate) summary: String,
    pub(crate) details: String,
}

impl Explanation {
    pub(crate) fn find_in<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a Self> {
        std::iter::successors(Some(error), |&error| error.source()).find_map(|it| it.downcast_ref())
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)?;
        if f.alternate() && !self.details.is_empty() {
            write!(f, ": {}", self.details)?;
        }
        Ok(())
    }
}

impl fmt::Debug for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summary.fmt(f)
    }
}

impl Error for Explanation {}

/// [`Throttled`] and its like hide the type of the error that they mark, but not of its source.
#[derive(Debug)]
struct Explained {
    explanation: Explanation,
    shows_details: bool,
}

impl fmt::Display for Explained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.shows_details {
            write!(f, "{:#}", self.explanation)
        } else {
            fmt::Display::fmt(&self.explanation, f)
        }
    }
}

impl Error for Explained {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.explanation)
    }
}
