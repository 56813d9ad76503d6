use udsink_proto::engine::Breach;

use crate::launch;

pub(crate) const NEVER_STARTS: &str = "The engine never starts.";
pub(crate) const HANGS: &str = "The engine waits for ever.";
pub(crate) const IDS: &str = "The engine stops on a missing, repeated or unknown id; before 1.8.0, a wrong number of results hangs it.";
pub(crate) const CUT_SHORT: &str =
    "The engine finds the batch short of results, and stops; before 1.8.0 it waits for ever.";
pub(crate) const BROKEN: &str =
    "The engine stops; after 1.8.3 it sends the same batch again, for ever.";

pub(crate) type Tried<T = ()> = Result<T, Stop>;

/// Why a case ended before it had passed.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The sink broke the case's rule, by doing this.
    Failed(String),
    /// The sink did something that the engine does not survive, whatever the case was about.
    Breach(Breach),
    /// It put results where the engine ignores them, this many of this many.
    InEotFrame(usize, usize),
    /// The case cannot be run, for this reason.
    Skipped(String),
    /// No case can be run, and it is not the sink's fault.
    Unusable(launch::Error),
}

impl Stop {
    pub(crate) fn fail(got: impl Into<String>) -> Self {
        Self::Failed(got.into())
    }

    pub(crate) fn skip(reason: impl Into<String>) -> Self {
        Self::Skipped(reason.into())
    }
}

impl From<Breach> for Stop {
    fn from(breach: Breach) -> Self {
        Self::Breach(breach)
    }
}

impl From<launch::Error> for Stop {
    fn from(error: launch::Error) -> Self {
        match error {
            launch::Error::Exited { status, .. } => {
                Self::Failed(format!("the sink exited before it was up ({status})"))
            }
            launch::Error::ServerInfo { cause, .. } => Self::Failed(cause.to_string()),
            other => Self::Unusable(other),
        }
    }
}

/// Fails the case, saying what came back, unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($got:tt)+) => {
        if !$holds {
            return Err(crate::probe::Stop::Failed(format!($($got)+)));
        }
    };
}
pub(crate) use ensure;
