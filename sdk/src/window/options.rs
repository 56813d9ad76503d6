use std::{fmt, sync::Arc, time::Duration};

use super::clock::{Backoff, Clock, FakeClock};
use crate::{Datum, OnPoison};

/// The settings of a [`Windowed`](super::Windowed), from [`Windowed::options`](super::Windowed::options).
///
/// ```
/// use std::time::Duration;
/// use udsink::window::{Window, Windowed};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), udsink::BoxError> {
/// # let dir = tempfile::tempdir()?;
/// let sink = Windowed::options()
///     .disk_cap(900 << 20)
///     .wait_for_lock(Duration::from_secs(60))
///     .open(&dir, Window::count(1000), udsink::convert::utf8, async |_| Ok(()))
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Options {
    pub(super) disk_cap: u64,
    pub(super) backoff: Backoff,
    pub(super) on_poison: OnPoison,
    pub(super) clock: Clock,
    pub(super) wait_for_lock: Duration,
    pub(super) flush_on_stop: Option<Duration>,
    pub(super) identity: Option<Identity>,
}

#[derive(Clone)]
pub(super) struct Identity(Arc<Identify>);

type Identify = dyn Fn(&Datum) -> Option<Vec<u8>> + Send + Sync;

impl Identity {
    pub(super) fn of(&self, datum: &Datum) -> Option<Vec<u8>> {
        // A blank field would make all such messages one, and lose the rest.
        (self.0)(datum).filter(|identity| !identity.is_empty())
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").finish_non_exhaustive()
    }
}

impl Options {
    pub(super) fn new() -> Self {
        Self {
            disk_cap: 4 << 30,
            backoff: Backoff {
                first: Duration::from_secs(1),
                longest: Duration::from_secs(300),
            },
            on_poison: OnPoison::default(),
            clock: Clock::System,
            wait_for_lock: Duration::from_millis(500),
            flush_on_stop: None,
            identity: None,
        }
    }

    /// Holds batches back while the store has this many bytes in use: 4 GiB by default, and at least
    /// 1 MiB.
    ///
    /// A batch is held until a delivery has made room, which pushes back on the source, and fails
    /// if the sink stops first. Windows that were set aside count toward the cap. A window that only
    /// more messages could close is closed early: one with only a count, or the earliest of event
    /// time.
    ///
    /// Set it above what a whole window takes, and below the volume's size by 16 MiB and three
    /// times the largest batch. The file does not shrink, but its free pages are used again.
    pub fn disk_cap(mut self, bytes: u64) -> Self {
        self.disk_cap = bytes;
        self
    }

    /// Sets the wait after a window's first failure, which doubles up to `longest`: 1 s and 5 min
    /// by default.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.backoff = Backoff { first, longest };
        self
    }

    /// Chooses what becomes of an arriving message that does not convert.
    pub fn on_poison(mut self, policy: OnPoison) -> Self {
        self.on_poison = policy;
        self
    }

    /// Recognises a redelivery by what `identity` takes from it, such as an order's number.
    ///
    /// By default a message is recognised by its [fingerprint](Datum::fingerprint), which includes
    /// its id. From a JetStream, Pulsar, SQS or HTTP source it can come again with another id, and
    /// would be stored twice. For `None` or an empty identity, the fingerprint is used.
    ///
    /// ```
    /// use udsink::testing::{request, send};
    /// use udsink::window::{Window, Windowed};
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), udsink::BoxError> {
    /// # let dir = tempfile::tempdir()?;
    /// let sink = Windowed::options()
    ///     .identity(|datum| datum.header("order").map(str::to_owned))
    ///     .open(&dir, Window::count(1000), udsink::convert::utf8, async |_| Ok(()))
    ///     .await?;
    ///
    /// let order = |id| request("2 teas").id(id).header("order", "A-17");
    /// send(&sink, [order("receipt-1"), order("receipt-2")]).await;
    /// assert_eq!(sink.status().await?.messages, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Traps
    ///
    /// - Nothing else is compared. A **different message with the same identity is lost**, so take
    ///   the identity of the event, and not of the thing that it updates.
    /// - Only this store is asked. A redelivery to another replica is stored there too.
    /// - After the function has changed, a redelivery of an earlier message is stored again.
    /// - Identities that rise, such as serial numbers or ULIDs, are stored faster than random ones.
    pub fn identity<I: Into<Vec<u8>>>(
        mut self,
        identity: impl Fn(&Datum) -> Option<I> + Send + Sync + 'static,
    ) -> Self {
        let identify = move |datum: &Datum| identity(datum).map(Into::into);
        self.identity = Some(Identity(Arc::new(identify)));
        self
    }

    /// Waits this long for another sink to free the directory, and only then fails with
    /// [`Error::InUse`](super::Error::InUse): half a second by default.
    ///
    /// In a rolling update the new pod starts while the old one stops. Wait longer than the pod's
    /// grace period, which is 30 s by default, and the new pod takes over without a crash. Dropping
    /// the future of [`open`](Self::open) ends the wait.
    pub fn wait_for_lock(mut self, limit: Duration) -> Self {
        self.wait_for_lock = limit;
        self
    }

    /// Makes the server's stop deliver all that is stored, for up to `limit`, and log what is left.
    ///
    /// This is for a replica that may not come back. Every other stop then cuts the open windows
    /// short too. Keep `limit` under the server's stop deadline, which is 25 s by default. See
    /// [`flush_within`](super::Windowed::flush_within), which it calls.
    pub fn flush_on_stop(mut self, limit: Duration) -> Self {
        self.flush_on_stop = Some(limit);
        self
    }

    /// Takes every time from `clock`: that of windows, of backoffs and of jobs' time-outs.
    pub fn clock(mut self, clock: FakeClock) -> Self {
        self.clock = Clock::Fake(clock);
        self
    }

    pub(super) fn mistake(&self) -> Option<&'static str> {
        if self.disk_cap < 1 << 20 {
            Some("the disk cap is in bytes, and must be at least 1 MiB")
        } else if self.backoff.first > self.backoff.longest {
            Some("the first backoff must not be longer than the longest")
        } else {
            None
        }
    }
}
