//! Spares a destination that fails every call.

use std::time::Duration;

use tokio::time::Instant;

use super::retry::Retry;

/// Failed calls in a row after which only probes go out.
const FAILURES: u32 = 5;
/// The same for different messages that have already failed while others succeeded.
const SUSPECTS: usize = 20;
const MAX_PROBE_GAP: Duration = Duration::from_secs(2);

/// A call of which nothing succeeded.
#[derive(Debug, Clone, Copy)]
pub(super) struct FailedCall {
    /// A hash of its first message's id.
    pub(super) message: u64,
    pub(super) has_several: bool,
    /// Whether that message has failed while others succeeded, and so may be to blame itself.
    pub(super) is_suspect: bool,
}

/// What has happened since the last call that the destination answered.
#[derive(Debug, Default)]
pub(super) struct Breaker {
    failures: u32,
    first_message: Option<u64>,
    /// One message that always fails is no outage.
    has_several: bool,
    suspects: Vec<u64>,
    probing: Option<Probing>,
    /// Refusals come back sooner than successes, so an outage is declared only once a probe has
    /// failed too, and no call is left that could succeed.
    opened: Option<Instant>,
}

#[derive(Debug)]
struct Probing {
    next: Instant,
    failed: u32,
}

impl Breaker {
    /// When the next probe is due, if nothing else may go out.
    pub(super) fn next_probe(&self) -> Option<Instant> {
        self.probing.as_ref().map(|probing| probing.next)
    }

    pub(super) fn is_open(&self) -> bool {
        self.opened.is_some()
    }

    /// The destination answered. If that closes the breaker, gives the time when it opened.
    #[inline]
    pub(super) fn succeeded(&mut self) -> Option<Instant> {
        std::mem::take(self).opened
    }

    /// `probe` is when the call started, if it was one. Says whether this opens the breaker.
    pub(super) fn failed(
        &mut self,
        call: FailedCall,
        probe: Option<Instant>,
        others_in_flight: usize,
        retry: &Retry,
    ) -> bool {
        let gap = |failed| retry.delay(failed, call.message).min(MAX_PROBE_GAP);
        let Some(probing) = &mut self.probing else {
            if self.count(call) {
                let next = Instant::now() + gap(1);
                self.probing = Some(Probing { next, failed: 0 });
            }
            return false;
        };
        if let Some(started) = probe {
            probing.failed = probing.failed.saturating_add(1);
            probing.next = started + gap(probing.failed.saturating_add(1));
        }
        let opens = probing.failed > 0 && others_in_flight == 0 && self.opened.is_none();
        if opens {
            self.opened = Some(Instant::now());
        }
        opens
    }

    /// Says whether the failures now look like an outage.
    fn count(&mut self, call: FailedCall) -> bool {
        if !call.is_suspect {
            self.failures = self.failures.saturating_add(1);
            let first = *self.first_message.get_or_insert(call.message);
            self.has_several |= call.has_several || first != call.message;
        } else if !self.suspects.contains(&call.message) {
            self.suspects.push(call.message);
        }
        (self.failures >= FAILURES && self.has_several) || self.suspects.len() >= SUSPECTS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fail(breaker: &mut Breaker, message: u64, others_in_flight: usize) -> bool {
        let call = FailedCall {
            message,
            has_several: false,
            is_suspect: false,
        };
        let probe = breaker.next_probe().map(|_| Instant::now());
        breaker.failed(call, probe, others_in_flight, &Retry::default())
    }

    #[tokio::test(start_paused = true)]
    async fn one_message_that_always_fails_is_no_outage() {
        let mut breaker = Breaker::default();
        assert!((0..100).all(|_| !fail(&mut breaker, 7, 0)));
        assert_eq!(breaker.next_probe(), None);
    }

    #[tokio::test(start_paused = true)]
    async fn it_opens_once_when_no_call_is_left_and_closes_at_a_success() {
        let mut breaker = Breaker::default();
        assert!((0..10).all(|message| !fail(&mut breaker, message, 1)));
        assert!(breaker.next_probe().is_some() && !breaker.is_open());
        assert!(fail(&mut breaker, 10, 0));
        assert!((11..100).all(|message| !fail(&mut breaker, message, 0)));
        let gap = breaker.next_probe().unwrap() - Instant::now();
        assert!((1500..=2000).contains(&gap.as_millis()));
        assert_eq!(breaker.succeeded(), Some(Instant::now()));
        assert_eq!((breaker.next_probe(), breaker.succeeded()), (None, None));
    }
}
