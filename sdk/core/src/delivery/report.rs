//! A call, and what it showed of its destination.

use std::time::Duration;

use tokio::time::Instant;

use super::subset::Subset;
use crate::error::describe;
use crate::{BoxError, ErrorClass, Outcome, Throttled};

/// How things stood when a call started.
pub(super) struct Call {
    /// A sinker's calls are numbered from 1 as they start, which tells what happened before what.
    pub(super) number: u64,
    pub(super) destination: u64,
    pub(super) share: usize,
    pub(super) part: Subset,
    pub(super) started: Instant,
    pub(super) is_probe: bool,
    /// Whether it goes to a partition whose last call failed.
    pub(super) is_to_failing: bool,
    /// Whether it used all that its destination's limit allows, and all that the sinker's does.
    pub(super) fills_limit: bool,
    pub(super) fills_overall: bool,
}

#[derive(Default)]
pub(super) struct Report {
    pub(super) len: usize,
    pub(super) stored: usize,
    pub(super) throttled: usize,
    pub(super) has_timed_out: bool,
    pub(super) is_too_large: bool,
    /// Whether the destination judged any message, as good or as bad.
    pub(super) is_answered: bool,
    pub(super) retry_after: Option<Duration>,
    /// The first of its messages' failures.
    pub(super) failure: Option<Outcome>,
}

impl Report {
    /// Notes what an error asks of the destination's later calls, and gives its failure.
    pub(super) fn add(&mut self, class: ErrorClass, error: &BoxError) -> Outcome {
        self.has_timed_out |= class == ErrorClass::TimedOut;
        self.retry_after = self.retry_after.max(Throttled::retry_after_in(&**error));
        self.is_too_large |= Throttled::smaller_calls_in(&**error);
        Outcome::failure(describe(&**error))
    }

    pub(super) fn throttled_share(&self) -> f64 {
        self.throttled as f64 / self.len as f64
    }
}
