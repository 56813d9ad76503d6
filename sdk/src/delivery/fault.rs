use std::error::Error;
use std::time::Duration;

use crate::error::{describe, throttling};
use crate::{Outcome, Poison};

/// Why a call or a message failed, when another try may work.
#[derive(Debug, Clone)]
pub(super) struct Fault {
    /// What the engine gets, if the driver gives up.
    pub(super) failure: Outcome,
    pub(super) kind: FaultKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum FaultKind {
    Plain,
    TimeOut,
    Throttled { retry_after: Option<Duration> },
}

impl Fault {
    pub(super) fn plain(failure: Outcome) -> Self {
        Self {
            failure,
            kind: FaultKind::Plain,
        }
    }

    /// `None` for poison.
    pub(super) fn of(error: &(dyn Error + 'static)) -> Option<Self> {
        if Poison::is_in(error) {
            return None;
        }
        let kind = match throttling(error) {
            Some(retry_after) => FaultKind::Throttled { retry_after },
            None if crate::TimedOut::is_in(error) => FaultKind::TimeOut,
            None => FaultKind::Plain,
        };
        let failure = Outcome::failure(describe(error));
        Some(Self { failure, kind })
    }

    pub(super) fn is_throttled(&self) -> bool {
        matches!(self.kind, FaultKind::Throttled { .. })
    }

    pub(super) fn text(&self) -> &str {
        self.failure.error().unwrap_or_default()
    }
}
