use std::time::Duration;

use tokio::time::Instant;

/// Times how long a batch has gone with nothing settled.
///
/// The clock is read only when the driver waits or a call fails, so a healthy batch never pays.
#[derive(Debug)]
pub(super) struct Hold {
    limit: Duration,
    deadline: Option<Instant>,
    is_over: bool,
}

impl Hold {
    pub(super) fn new(limit: Duration) -> Self {
        Self {
            limit,
            deadline: None,
            is_over: false,
        }
    }

    /// A message was settled, which a call under way can still do after the limit.
    #[inline]
    pub(super) fn restart(&mut self) {
        (self.deadline, self.is_over) = (None, false);
    }

    /// Looks at the clock, and gives the deadline.
    pub(super) fn check(&mut self, now: Instant) -> Instant {
        let deadline = *self.deadline.get_or_insert(now + self.limit);
        self.is_over = now >= deadline;
        deadline
    }

    pub(super) fn is_over(&self) -> bool {
        self.is_over
    }
}
