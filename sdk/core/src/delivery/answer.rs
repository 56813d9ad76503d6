//! What a call of the handler came to.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use crate::error::{describe, is_refusal};
use crate::text::truncate;
use crate::{BoxError, Outcome, ResponseType, TimedOut};

/// A fault is kept for every partition, so its texts are short.
const DETAIL_LEN: usize = 1000;

/// A result for each message, or an error that concerns the whole call.
pub(super) type Answer<R> = Result<R, BoxError>;

/// Why a call or a message failed, when another try may work.
#[derive(Debug, Clone)]
pub(super) struct Fault {
    pub(super) kind: FaultKind,
    /// What the engine gets, if the batch is handed back. Its text may be logged.
    pub(super) failure: Outcome,
    /// A fuller text, which may quote the message and so is only for its own dead letter.
    detail: Option<Arc<str>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum FaultKind {
    Failed,
    TimedOut,
    Throttled {
        retry_after: Option<Duration>,
    },
    /// Poison that the budget does not allow to be diverted.
    OverBudget,
}

impl Fault {
    pub(super) fn of(error: &(dyn Error + 'static)) -> Self {
        let kind =
            match crate::Throttled::is_in(error).then(|| crate::Throttled::retry_after_in(error)) {
                Some(retry_after) => FaultKind::Throttled { retry_after },
                None if TimedOut::is_in(error) => FaultKind::TimedOut,
                None => FaultKind::Failed,
            };
        let (text, detail) = (describe(error), format!("{error:#}"));
        Self {
            kind,
            detail: (!text.contains(&detail)).then(|| truncate(&detail, DETAIL_LEN).into()),
            failure: Outcome::failure(text),
        }
    }

    /// Why a check did not store its message. Poison's text may quote it, and so is left out.
    pub(super) fn of_check(result: Result<Outcome, BoxError>) -> Self {
        match result {
            Err(error) if !is_refusal(&*error) => Self::of(&*error),
            Ok(failure) if failure.is_failure() => Self::new(FaultKind::Failed, failure),
            _ => {
                let text = "a message that was sent as a check was refused";
                Self::new(FaultKind::Failed, Outcome::failure(text))
            }
        }
    }

    pub(super) fn new(kind: FaultKind, failure: Outcome) -> Self {
        Self {
            kind,
            failure,
            detail: None,
        }
    }

    pub(super) fn text(&self) -> &str {
        self.failure.error().unwrap_or_default()
    }

    pub(super) fn detail(&self) -> &str {
        self.detail.as_deref().unwrap_or(self.text())
    }
}

/// What a call showed of its destination.
#[derive(Debug, Default)]
pub(super) struct Report {
    pub(super) len: usize,
    pub(super) stored: usize,
    pub(super) throttled: usize,
    pub(super) has_timed_out: bool,
    /// Whether the destination judged any message, as good or as bad.
    pub(super) is_answered: bool,
    pub(super) retry_after: Option<Duration>,
    pub(super) fault: Option<Fault>,
}

impl Report {
    pub(super) fn of(len: usize) -> Self {
        Self {
            len,
            ..Self::default()
        }
    }

    /// Notes that one message failed.
    pub(super) fn add(&mut self, fault: &Fault) {
        if let FaultKind::Throttled { retry_after } = fault.kind {
            self.throttled += 1;
            self.retry_after = self.retry_after.max(retry_after);
        }
        self.has_timed_out |= fault.kind == FaultKind::TimedOut;
        self.fault.get_or_insert_with(|| fault.clone());
    }
}

#[inline]
pub(super) fn is_stored(result: &Result<Outcome, BoxError>) -> bool {
    use ResponseType::{OnSuccess, Serve, Success};
    let response_type = result.as_ref().map(Outcome::response_type);
    matches!(response_type, Ok(Success | OnSuccess | Serve))
}
