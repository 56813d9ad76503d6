use std::{fmt, sync::Arc, time::Duration};

use udsink_core::{Datum, OnPoison};

use super::backoff::Backoff;
use super::clock::{Clock, FakeClock};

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
///     .timeout(Duration::from_secs(600))
///     .open(&dir, Window::count(1000), udsink::convert::utf8, async |_| Ok(()))
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Options {
    pub(super) disk_cap: u64,
    pub(super) backoff: Backoff,
    pub(super) timeout: Option<Duration>,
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
            backoff: Backoff::new(Duration::from_millis(800), Duration::from_secs(300)),
            timeout: Some(Duration::from_secs(3600)),
            on_poison: OnPoison::default(),
            clock: Clock::System,
            wait_for_lock: Duration::from_secs(60),
            flush_on_stop: Some(Duration::from_secs(15)),
            identity: None,
        }
    }

    /// Holds batches back while the store has this many bytes in use: 4 GiB by default, and at least
    /// 1 MiB.
    ///
    /// At the cap, a batch is held until a delivery has made room, which pushes back on the source.
    /// It fails if the sink stops first. If no window is waiting for the handler, an open one is
    /// closed early. If only windows that were set aside are left, they are tried again, once in
    /// each longest [`backoff`](Self::backoff).
    ///
    /// Set it above the size of a whole window. Leave the volume 16 MiB more than the cap, plus
    /// three times the largest batch. The file does not shrink, but its free pages are used again.
    pub fn disk_cap(mut self, bytes: u64) -> Self {
        self.disk_cap = bytes;
        self
    }

    /// Sets how long a failed window waits before its next try. The wait starts at `first` and
    /// doubles up to `longest`: 800 ms and 5 minutes by default. It varies by up to 25%, and is
    /// kept over a crash.
    ///
    /// A [`Throttled`](udsink_core::Throttled) error can ask for a longer wait, of up to 5 minutes
    /// or `longest`.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.backoff = Backoff::new(first, longest);
        self
    }

    /// Cancels a try at a window after this long: an hour by default.
    ///
    /// The limit doubles after each time-out, so a window that is only slow gets through in the end.
    /// After a success it falls to twice what that try took, but never below `limit`. It is measured
    /// in real time, so that moving a [`FakeClock`] cancels no try.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// Lets a try take any time. A handler that hangs then holds up every later window.
    pub fn no_timeout(mut self) -> Self {
        self.timeout = None;
        self
    }

    /// Chooses what becomes of an arriving message that does not convert.
    pub fn on_poison(mut self, policy: OnPoison) -> Self {
        self.on_poison = policy;
        self
    }

    /// Recognises a redelivery by what `identity` takes from it, such as an order's number.
    ///
    /// By default a message is recognised by [`Datum::identity`], which covers its id, keys, value,
    /// event time, headers and user metadata. From a JetStream, Pulsar, SQS or HTTP source a message
    /// can come again with another id, and would then be stored twice. If `identity` returns `None`
    /// or an empty value, the default is used for that message.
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
    /// Nothing else is compared, so a **different message with the same identity is lost**. Take
    /// the identity of the event, and not of the thing that it updates.
    ///
    /// Only this store is asked, so a redelivery to another replica is stored there too. After you
    /// change the function, a redelivery of an earlier message is stored again. Identities that rise,
    /// such as serial numbers or ULIDs, are stored faster than random ones.
    pub fn identity<I: Into<Vec<u8>>>(
        mut self,
        identity: impl Fn(&Datum) -> Option<I> + Send + Sync + 'static,
    ) -> Self {
        let identify = move |datum: &Datum| identity(datum).map(Into::into);
        self.identity = Some(Identity(Arc::new(identify)));
        self
    }

    /// Waits this long for another sink to free the directory, and only then fails with
    /// [`Error::InUse`](super::Error::InUse): 60 s by default.
    ///
    /// In a rolling update the new pod starts while the old one has 30 s to stop, and this wait lets
    /// the new one take over.
    ///
    /// SIGTERM or SIGINT during the wait ends the process, as it does by default. A container's
    /// process 1 would ignore them, so there the wait itself exits, with status 0.
    pub fn wait_for_lock(mut self, limit: Duration) -> Self {
        self.wait_for_lock = limit;
        self
    }

    /// Sets how long the server's stop may spend on delivering what is stored: 15 s by default.
    ///
    /// A replica that stops may have been scaled away, and then nobody would deliver its windows. So
    /// the stop calls [`flush_within`](super::Windowed::flush_within). If any message is left, the
    /// server returns an error that says so, and the process exits with 1. Keep `limit` under the
    /// server's stop deadline, which is 25 s by default.
    pub fn flush_on_stop(mut self, limit: Duration) -> Self {
        self.flush_on_stop = Some(limit);
        self
    }

    /// Makes a stop leave every window in the store for the next start, so that a restart cuts no
    /// window short.
    ///
    /// Use it only with a fixed number of replicas. The messages of a replica that does not come back
    /// are **never delivered**.
    pub fn no_flush_on_stop(mut self) -> Self {
        self.flush_on_stop = None;
        self
    }

    /// Uses `clock` for the windows' timers, for every backoff, and for the time-outs of jobs.
    pub fn clock(mut self, clock: FakeClock) -> Self {
        self.clock = Clock::Fake(clock);
        self
    }

    pub(super) fn mistake(&self) -> Option<&'static str> {
        if self.disk_cap < 1 << 20 {
            Some("the disk cap is in bytes, and must be at least 1 MiB")
        } else if self
            .timeout
            .is_some_and(|limit| limit < Duration::from_millis(1))
        {
            Some("the time-out must be at least 1 ms: `no_timeout` turns it off")
        } else {
            None
        }
    }
}
