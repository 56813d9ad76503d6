//! How long a window or a job waits after a failure.

use std::error::Error;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use udsink_core::Throttled;

/// Longer than any wait makes sense, and short enough to multiply.
const YEAR: Duration = Duration::from_secs(365 * 86_400);
/// A destination may ask for this long a wait, even if the longest backoff is shorter.
const MOST_ASKED: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy)]
pub(super) struct Backoff {
    first: Duration,
    pub(super) longest: Duration,
}

impl Backoff {
    pub(super) fn new(first: Duration, longest: Duration) -> Self {
        let first = first.min(YEAR);
        let longest = longest.clamp(first, YEAR);
        Self { first, longest }
    }

    /// The wait after this many failures in a row. It varies with `id`, so that replicas do not all
    /// retry at the same moment.
    pub(super) fn wait(self, failures: u32, id: &str) -> Duration {
        let factor = 2u32.saturating_pow(failures.saturating_sub(1));
        let wait = self.first.saturating_mul(factor).min(self.longest);
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((failures, id));
        let jitter = 0.75 + 0.5 * (hash as f64 / u64::MAX as f64);
        wait.mul_f64(jitter).min(self.longest)
    }

    /// The same, but no shorter than what a [`Throttled`] in `error` asks for.
    pub(super) fn wait_after(
        self,
        error: &(dyn Error + 'static),
        failures: u32,
        id: &str,
    ) -> Duration {
        let asked = Throttled::retry_after_in(error).unwrap_or_default();
        let asked = asked.min(self.longest.max(MOST_ASKED));
        self.wait(failures, id).max(asked)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_wait_is_longer_than_its_bound() {
        let second = Duration::from_secs(1);
        let endless = Throttled::new("slow down").retry_after(Duration::MAX);
        let short = Backoff::new(second, 4 * second);
        assert!((3 * second..=4 * second).contains(&short.wait(u32::MAX, "a")));
        assert_eq!(short.wait_after(&endless, 1, "a"), MOST_ASKED);
        let long = Backoff::new(Duration::MAX, Duration::ZERO);
        assert_eq!(long.wait_after(&endless, u32::MAX, "a"), YEAR);
    }
}
