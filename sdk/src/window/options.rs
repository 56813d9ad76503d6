use std::{path::Path, time::Duration};

use super::clock::{Backoff, Clock};
use super::{Closed, Error, FakeClock, Window, Windowed, store::Store};
use crate::{BoxError, Datum, OnPoison, convert};

/// The settings of a [`Windowed`], from [`Windowed::options`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Options {
    pub(super) disk_cap: u64,
    pub(super) backoff: Backoff,
    pub(super) on_poison: OnPoison,
    pub(super) clock: Clock,
    pub(super) wait_for_lock: Duration,
    pub(super) flush_on_stop: Option<Duration>,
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
        }
    }

    /// Holds batches back while the store has this many bytes in use: 4 GiB by default, and at least
    /// 1 MiB. The volume also needs room for 16 MiB and three times the largest batch.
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

    /// Waits this long for another sink to free the directory, and only then fails with
    /// [`Error::InUse`](super::Error::InUse): half a second by default.
    ///
    /// In a rolling update the new pod starts while the old one stops. Wait longer than the pod's
    /// grace period, which is 30 s by default, and the new pod takes over without a crash.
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

    /// [`Windowed::open`], with these settings.
    pub async fn open<T, E, F, Fut>(
        self,
        dir: impl AsRef<Path>,
        window: Window,
        convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
        handler: F,
    ) -> Result<Windowed, Error>
    where
        T: 'static,
        E: Into<BoxError>,
        F: FnOnce(Closed<T>) -> Fut + Clone + Send + 'static,
        Fut: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        if let Some(mistake) = window.mistake().or(self.mistake()) {
            return Err(Error::Setting { mistake });
        }
        let store = Store::open(dir.as_ref(), window, self).await?;
        Ok(Windowed::start(store, convert::boxed(convert), handler))
    }

    fn mistake(&self) -> Option<&'static str> {
        if self.disk_cap < 1 << 20 {
            Some("the disk cap is in bytes, and must be at least 1 MiB")
        } else if self.backoff.first > self.backoff.longest {
            Some("the first backoff must not be longer than the longest")
        } else {
            None
        }
    }
}
