use std::{fmt, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use udsink_core::connector::{check_durable, describe, fail_stop};
use udsink_core::{
    BoxError, BoxSinker, Datum, Datums, Outcomes, Response, SinkRequest, Sinker, convert,
};

use super::admission;
use super::{closed::Closed, error::Error, options::Options, rule::Window};
use super::{delivery_task::DeliveryTask, monitor, status::Status, store::Store};

/// A sinker that stores messages, acknowledges them, and delivers them later, a window at a time.
///
/// ```
/// use udsink::window::{Closed, Window, Windowed};
/// use udsink::{convert, testing};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), udsink::BoxError> {
/// # let dir = tempfile::tempdir()?;
/// let (sizes, mut seen) = tokio::sync::mpsc::unbounded_channel();
/// let report = async move |window: Closed<i64>| Ok(sizes.send(window.len())?);
/// let sink = Windowed::open(&dir, Window::count(2), convert::i64, report).await?;
///
/// testing::send(&sink, ["1", "2", "3"]).await;
/// assert_eq!(seen.recv().await, Some(2));
/// sink.flush().await?;
/// assert_eq!(seen.recv().await, Some(1));
/// # Ok(()) }
/// ```
///
/// A batch is acknowledged once it is committed and synced to disk. A redelivered message is
/// acknowledged but not stored again. The store remembers a message until an hour after its window
/// was delivered or the process started, whichever is later. A full store forgets sooner. If your
/// source redelivers under another id, set an [`Options::identity`].
///
/// The handler gets one window at a time, in the order in which they closed. New batches are stored
/// meanwhile.
///
/// | The handler | The window |
/// |---|---|
/// | returns `Ok(())` | is deleted, so flush your writes before returning |
/// | returns an error, panics or [times out](Options::timeout) | is tried again after a [backoff](Options::backoff), for ever. Later windows wait |
/// | returns a [`Poison`](udsink_core::Poison) error | is set aside, and is tried again at the next start. Later windows go on |
/// | returns [suspected](udsink_core::Poison::suspected) poison | is tried again as after any other error, because the fault may be the destination's |
/// | is cut short by a stop | is tried again at the next start |
/// | is cut short by a crash | is tried again by the next process after a backoff, in case it caused the crash |
///
/// So **a window can be delivered twice.** Use its [`id`](Closed::id) as the idempotency key. The
/// engine never learns that the handler failed, so watch the logs and the metrics.
///
/// If the program changes, a stored message may no longer convert. Such messages move to a window of
/// their own, which is set aside, and the handler gets the others.
///
/// When the server stops, the sink [delivers what it holds](Options::flush_on_stop). Whatever is
/// left stays in the store for the next start, and makes the server return an error. If you wrap this sinker, forward
/// [`close_sink`](Sinker::close_sink), which starts that delivery.
///
/// The handler runs on the async runtime, so move blocking or long computations to
/// [`split_reduce`](super::split_reduce). An `Arc<Windowed>` is a sinker too, which lets a program
/// call the methods below while it serves.
pub struct Windowed {
    store: Arc<Store>,
    intake: BoxSinker,
    tasks: [AbortOnDropHandle<()>; 2],
}

impl Options {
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
        check_durable(dir.as_ref()).map_err(|source| Error::Ephemeral { source })?;
        let store = Store::open(dir.as_ref(), window, self).await?;
        let convert = Arc::new(convert::boxed(convert));
        let tasks = [
            tokio::spawn(DeliveryTask::new(store.clone(), convert.clone()).run(handler)),
            tokio::spawn(monitor::run(store.clone())),
        ];
        Ok(Windowed {
            intake: admission::sinker(&store, convert),
            store,
            tasks: tasks.map(AbortOnDropHandle::new),
        })
    }
}

impl Windowed {
    /// Opens or creates the store in `dir`, and starts the timers and the deliveries.
    ///
    /// `convert` runs when a message arrives, so that a bad one goes to the fallback sink alone, and
    /// again when the handler reads it. It can return [`Skip`](udsink_core::Skip) for a message that need
    /// not be stored. The handler is cloned for each call.
    pub async fn open<T, E, F, Fut>(
        dir: impl AsRef<Path>,
        window: Window,
        convert: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
        handler: F,
    ) -> Result<Self, Error>
    where
        T: 'static,
        E: Into<BoxError>,
        F: FnOnce(Closed<T>) -> Fut + Clone + Send + 'static,
        Fut: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        Self::options().open(dir, window, convert, handler).await
    }

    /// The default settings, to change and then [`open`](Options::open) with.
    pub fn options() -> Options {
        Options::new()
    }

    /// What the store holds, once the windows that are due have closed.
    pub async fn status(&self) -> Result<Status, Error> {
        monitor::status(&self.store).await
    }

    /// Waits until every closed window has been delivered or set aside. It has no time limit.
    pub async fn drain(&self) -> Result<(), Error> {
        loop {
            let progress = self.store.progress.notified();
            if !self.store.run(|tx| tx.is_busy()).await? {
                return Ok(());
            }
            self.store.work.notify_one();
            progress.await;
        }
    }

    /// Closes the open windows now, and [drains](Self::drain). It has no time limit, unlike
    /// [`flush_within`](Self::flush_within).
    pub async fn flush(&self) -> Result<(), Error> {
        self.store.run(|tx| tx.close_all()).await?;
        self.drain().await
    }

    /// Closes the open windows, delivers for up to `limit`, and returns what is left.
    ///
    /// A window that fails is tried again every second, whatever its backoff. Windows that were set
    /// aside stay so. The store may be deleted if [`Status::messages`] is 0.
    pub async fn flush_within(&self, limit: Duration) -> Result<Status, Error> {
        self.store.run(|tx| tx.close_all()).await?;
        let deliver = async {
            loop {
                self.store.run(|tx| tx.skip_backoff()).await?;
                if let Ok(drained) = timeout(Duration::from_secs(1), self.drain()).await {
                    return drained;
                }
            }
        };
        timeout(limit, deliver).await.unwrap_or(Ok(()))?;
        self.status().await
    }

    /// Puts the windows that were set aside back in the queue, and returns how many there were.
    ///
    /// Every start does this too. To discard a window, have the handler return `Ok` for its id.
    pub async fn retry_set_aside(&self) -> Result<u64, Error> {
        let count = self.store.run(|tx| tx.retry_set_aside()).await?;
        self.store.work.notify_one();
        Ok(count)
    }

    /// Cancels the handler, moves SQLite's log into the main file, and frees the directory. It
    /// delivers nothing, and later batches fail.
    ///
    /// Dropping the sink does the same, as soon as no transaction is under way.
    pub async fn stop(&self) {
        self.tasks.iter().for_each(AbortOnDropHandle::abort);
        self.store.close().await;
    }

    /// Flushes unless that was turned off, and returns what is left.
    async fn deliver_at_stop(&self) -> Result<Status, Error> {
        let left = match self.store.options.flush_on_stop {
            Some(limit) => {
                tracing::info!(?limit, "delivering the stored windows before the stop");
                self.flush_within(limit).await?
            }
            None => self.status().await?,
        };
        // A restart often brings the remedy, so the next process need not wait out a backoff.
        self.store.run(|tx| tx.skip_backoff()).await?;
        Ok(left)
    }
}

/// Fails the server's stop when it is dropped, unless it has learned that all is well. That also
/// covers a delivery that the server cuts off.
struct StopReport<'a> {
    path: &'a Path,
    trouble: Option<String>,
}

impl Drop for StopReport<'_> {
    fn drop(&mut self) {
        if let Some(trouble) = &self.trouble {
            fail_stop(format_args!(
                "{trouble}. Keep the store {:?}: a sink that is started on it delivers the rest",
                self.path
            ));
        }
    }
}

#[async_trait]
impl Sinker for Windowed {
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        udsink_core::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        admission::take_in(&self.store, &self.intake, datums).await
    }

    /// Delivers what is stored, as [`Options::flush_on_stop`] describes, and then moves SQLite's log
    /// into the main file. The sink keeps its directory, and can still be used.
    async fn close_sink(&self) {
        let path = &self.store.path;
        let delivers = self.store.options.flush_on_stop.is_some();
        let cut_off = "the server's stop deadline cut the delivery of the stored windows short";
        let mut report = StopReport {
            path,
            trouble: delivers.then(|| cut_off.to_owned()),
        };
        report.trouble = match self.deliver_at_stop().await {
            Ok(left) if left.messages == 0 => {
                tracing::info!(?path, "no message is left in the store");
                None
            }
            Ok(left) if delivers => Some(format!(
                "{} acknowledged messages are undelivered (windows that wait: {}, set aside: {})",
                left.messages,
                left.open + left.waiting,
                left.set_aside,
            )),
            Ok(left) => {
                tracing::info!(?path, messages = left.messages, "stored for the next start");
                None
            }
            Err(Error::Stopped) => None,
            Err(error) => Some(describe(&error)),
        };
        if let Err(error) = self.store.fold().await {
            tracing::warn!(error = describe(&error), "cannot close the store");
        }
    }
}

impl Drop for Windowed {
    fn drop(&mut self) {
        // A job that still computes has a reference to the store, and may outlive `main`.
        self.store.try_close();
    }
}

impl fmt::Debug for Windowed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Windowed")
            .field("path", &self.store.path)
            .field("window", &self.store.window)
            .field("options", &self.store.options)
            .finish_non_exhaustive()
    }
}
