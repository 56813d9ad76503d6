use std::hash::{BuildHasher, Hash};
use std::time::Duration;

/// Longer than any wait makes sense, and short enough to add to any instant.
pub(crate) const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// How a sink tries a message again by itself, before it hands it back to the engine.
///
/// The engine is poor at retrying. By default it sends failures again after 1 ms, and a message
/// uses up a try even if it was only waiting behind one that failed. So [`batch`](crate::batch()),
/// [`each`](crate::each()) and [`pool`](crate::pool()) retry what failed themselves, after a
/// backoff. When every call fails, a circuit breaker opens. The sink then makes one call at a time,
/// at most 2 s apart, until one succeeds.
///
/// All of that is on by default. Give a sink a `Retry` only to change something:
///
/// ```
/// use udsink::{Item, Retry, convert, testing};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// // This destination answers bad data with a plain error.
/// let sink = udsink::each(convert::i64, async |number: Item<i64>| match number.value {
///     13 => Err("500 Internal Server Error".into()),
///     _ => Ok(()),
/// })
/// .retry(Retry::default().poison_after(5));
///
/// // With no other traffic to judge by, that takes a minute, and so several of the engine's tries.
/// let engine = testing::Engine::new(sink).retries(10);
/// let deliveries = engine.run(["12", "13", "14"]).await;
/// assert_eq!(deliveries[1].fate, testing::Fate::Fallback);
/// # }
/// ```
///
/// If a batch makes no progress within the [hold limit](Self::hold_limit), or the sink is asked to
/// stop, the rest of the batch goes back to the engine as failures. The vertex's `retryStrategy`
/// then decides. When the engine sends the messages again, the sink goes on where it left off.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Retry {
    pub(crate) first_backoff: Duration,
    pub(crate) max_backoff: Duration,
    pub(crate) hold_limit: Duration,
    pub(crate) max_retry_after: Duration,
    pub(crate) poison_after: Option<u32>,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            first_backoff: Duration::from_millis(50),
            max_backoff: Duration::from_secs(2),
            hold_limit: Duration::from_secs(10),
            max_retry_after: Duration::from_secs(60),
            poison_after: None,
        }
    }
}

impl Retry {
    /// Sets the wait after a first failure, which then doubles up to `max`: 50 ms and 2 s by
    /// default, and at least 1 ms. Each wait varies by up to 25%, so that replicas do not all retry
    /// at the same moment.
    pub fn backoff(mut self, first: Duration, max: Duration) -> Self {
        self.first_backoff = first.clamp(Duration::from_millis(1), YEAR);
        self.max_backoff = max.clamp(self.first_backoff, YEAR);
        self
    }

    /// Sets how long the sink keeps trying a batch that makes no progress: 10 s by default.
    ///
    /// After that no new call starts, those under way finish, and the rest of the batch fails. Time
    /// that a batch spends throttled, or queued behind other calls, does not count as long as other
    /// calls get through.
    pub fn hold_limit(mut self, limit: Duration) -> Self {
        self.hold_limit = limit.min(YEAR);
        self
    }

    /// Sets the longest pause that [`Throttled::retry_after`](crate::Throttled::retry_after) can
    /// ask for: 60 s by default.
    ///
    /// The [hold limit](Self::hold_limit) does not end a pause. So during a long one, batches may
    /// go back to the engine as failures without having been sent.
    pub fn max_retry_after(mut self, max: Duration) -> Self {
        self.max_retry_after = max.min(YEAR);
        self
    }

    /// Treats a message as [`Poison`](crate::Poison) once it has failed this many times alone in a
    /// call. It is for a destination that answers bad data with a plain error, when the handler
    /// cannot tell that from an outage. If it can, [suspected](crate::Poison::suspected) poison is
    /// much quicker.
    ///
    /// The message is diverted at once if the destination stored something between each two of
    /// those failures. With no such traffic to judge by, the sink waits a minute. If it has stored
    /// no message of the batch, it waits a minute for each key in the batch. So **a long outage
    /// diverts some good messages**: the rest of the batch in which it began, and then about one a
    /// minute. Being [`Throttled`](crate::Throttled) never counts, and a converter's panic is poison
    /// at once.
    pub fn poison_after(mut self, failures: u32) -> Self {
        self.poison_after = Some(failures);
        self
    }

    /// The wait after this many failures in a row. The jitter comes from `seed`.
    pub(crate) fn delay(&self, failures: u32, seed: impl Hash) -> Duration {
        let doublings = 2u32.saturating_pow(failures.saturating_sub(1));
        let delay = self.first_backoff.saturating_mul(doublings);
        let jitter = 0.75 + 0.5 * (scramble((failures, seed)) as f64 / u64::MAX as f64);
        let delay = delay.min(self.max_backoff).mul_f64(jitter);
        delay.min(self.max_backoff)
    }
}

/// A number that looks random. Messages' ids make it differ among replicas, and a test can repeat it.
pub(crate) fn scramble(seed: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(seed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_with_jitter_and_never_passes_its_maximum() {
        let millis =
            |failures| (0..200).map(move |seed| Retry::default().delay(failures, seed).as_millis());
        for (failures, least, most) in [(1, 37, 62), (3, 150, 250), (u32::MAX, 1500, 2000)] {
            assert!(millis(failures).all(|wait| (least..=most).contains(&wait)));
            assert!(
                millis(failures).max().unwrap() - millis(failures).min().unwrap()
                    > (most - least) / 2
            );
        }
        let endless = Retry::default().backoff(Duration::MAX, Duration::MAX);
        assert!(endless.delay(u32::MAX, 0) <= YEAR);
    }
}
