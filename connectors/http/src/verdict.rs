//! What a status means, and the error that says so.

use std::error::Error;
use std::fmt;

use udsink_core::{BoxError, Poison, Throttled, TimedOut};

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
    /// [`HttpReply::verdict`](super::HttpReply::verdict), which also looks at the body.
    pub fn of(status: u16) -> Self {
        match status {
            200..300 => Self::Stored,
            400 | 413 | 422 => Self::Poison,
            429 | 503 => Self::Throttled,
            408 | 504 => Self::TimedOut,
            _ => Self::Failed,
        }
    }

    /// The result that a handler returns for this verdict: `Ok` if it is [`Stored`](Self::Stored),
    /// and otherwise an error with this reason.
    ///
    /// A server's words may quote the message, so an [`Http`](super::Http) sink shows the reason
    /// only in dead letters and in the debug log.
    pub fn because(self, reason: impl fmt::Display) -> Result<(), BoxError> {
        self.mark(|| reason.to_string().into())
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
        self.mark(|| {
            let error = Explained(Explanation {
                summary: summary.to_string(),
                details: details.to_string(),
            });
            match self {
                // The text of poison is never logged, and a dead letter should have all of it.
                Self::Poison => format!("{error:#}").into(),
                _ => error.into(),
            }
        })
    }

    fn mark(self, error: impl FnOnce() -> BoxError) -> Result<(), BoxError> {
        match self {
            Self::Stored => Ok(()),
            Self::Poison => Err(Poison::new(error()).into()),
            Self::Throttled => Err(Throttled::new(error()).into()),
            Self::TimedOut => Err(TimedOut::new(error()).into()),
            Self::Failed => Err(error()),
        }
    }
}

/// The verdict with no reason, as [`classify`](super::Http::classify) may return it.
impl From<Verdict> for Result<(), BoxError> {
    fn from(verdict: Verdict) -> Self {
        verdict.because("")
    }
}

/// An error whose details show only in its alternate form, `{:#}`.
pub(super) struct Explanation {
    pub(super) summary: String,
    pub(super) details: String,
}

impl Explanation {
    pub(super) fn find_in<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a Self> {
        std::iter::successors(Some(error), |&error| error.source()).find_map(|it| it.downcast_ref())
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match f.alternate() && !self.details.is_empty() {
            true => write!(f, "{}: {}", self.summary, self.details),
            false => f.write_str(&self.summary),
        }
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
struct Explained(Explanation);

impl fmt::Display for Explained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl Error for Explained {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}
