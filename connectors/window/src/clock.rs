use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::sync::watch;

/// A time since 1970, or a duration, in milliseconds.
pub(super) type Millis = i64;

pub(super) fn millis(duration: Duration) -> Millis {
    duration.as_millis().try_into().unwrap_or(Millis::MAX)
}

/// A period around an extreme event time may reach past what chrono can hold.
pub(super) fn date(time: Millis) -> DateTime<Utc> {
    match DateTime::from_timestamp_millis(time) {
        Some(date) => date,
        None if time < 0 => DateTime::<Utc>::MIN_UTC,
        None => DateTime::<Utc>::MAX_UTC,
    }
}

/// A clock for tests, which moves only when it is told to. Its clones are the same clock.
///
/// ```
/// use std::time::Duration;
/// use udsink::window::{Closed, FakeClock, Window, Windowed};
/// use udsink::{convert, testing};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), udsink::BoxError> {
/// # let dir = tempfile::tempdir()?;
/// const DAY: Duration = Duration::from_secs(86_400);
/// let clock = FakeClock::new(std::time::UNIX_EPOCH);
/// let (sizes, mut seen) = tokio::sync::mpsc::unbounded_channel();
/// let report = async move |window: Closed<i64>| Ok(sizes.send(window.len())?);
/// let options = Windowed::options().clock(clock.clone());
/// let sink = options.open(&dir, Window::time(DAY), convert::i64, report).await?;
///
/// testing::send(&sink, ["1", "2"]).await;
/// clock.advance(DAY);
/// assert_eq!(seen.recv().await, Some(2));
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct FakeClock(watch::Sender<Millis>);

impl FakeClock {
    /// A clock that stands at `time`.
    pub fn new(time: impl Into<DateTime<Utc>>) -> Self {
        Self(watch::Sender::new(time.into().timestamp_millis()))
    }

    /// Moves it forward, by whole milliseconds, and fires the timers that are then due.
    pub fn advance(&self, by: Duration) {
        let last = DateTime::<Utc>::MAX_UTC.timestamp_millis();
        self.0
            .send_modify(|now| *now = now.saturating_add(millis(by)).min(last));
    }

    /// Moves it back, as when a machine's clock is corrected.
    pub fn set_back(&self, by: Duration) {
        let first = DateTime::<Utc>::MIN_UTC.timestamp_millis();
        self.0
            .send_modify(|now| *now = now.saturating_sub(millis(by)).max(first));
    }
}

#[derive(Debug, Clone)]
pub(super) enum Clock {
    System,
    Fake(FakeClock),
}

impl Clock {
    pub(super) fn now(&self) -> Millis {
        match self {
            Self::System => Utc::now().timestamp_millis(),
            Self::Fake(clock) => *clock.0.borrow(),
        }
    }

    /// Sleeps until `time`, but may wake sooner, because the system's clock can be set meanwhile.
    pub(super) async fn nap_until(&self, time: Millis) {
        match self {
            Self::System => {
                let left = time.saturating_sub(self.now()).clamp(0, 10_000);
                tokio::time::sleep(Duration::from_millis(left.unsigned_abs())).await;
            }
            Self::Fake(clock) => drop(clock.0.subscribe().wait_for(|&now| now >= time).await),
        }
    }

    /// Counts from this call, not from the first poll.
    pub(super) fn sleep(&self, duration: Duration) -> impl Future<Output = ()> {
        let end = self.now().saturating_add(millis(duration));
        async move {
            match self {
                Self::System => tokio::time::sleep(duration).await,
                Self::Fake(_) => self.nap_until(end).await,
            }
        }
    }
}
