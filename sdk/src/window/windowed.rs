use std::{fmt, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::admission::{self, Check};
use super::{closed::Closed, error::Error, options::Options, rule::Window};
use super::{delivery_task, monitor, status::Status, store::Store};
use crate::connector::describe;
use crate::{BoxError, Datum, Datums, Outcomes, Response, SinkRequest, Sinker, convert};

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
/// **Success means committed,** with one sync for each batch. A message that comes again is
/// acknowledged and not stored again, until an hour after its window was delivered or the process
/// started, whichever is later. When room runs out, delivered windows are forgotten sooner.
///
/// The handler gets one window at a time, in the order of closing, while batches go on being stored.
///
/// | The handler | The window |
/// |---|---|
/// | returns `Ok(())` | is deleted, so flush the destination first |
/// | returns an error, or panics | is tried again after a [backoff](Options::backoff), for ever. Later windows wait |
/// | returns a [`Poison`](crate::Poison) error | is set aside and kept. Later windows go on |
/// | is cut short by a stop or a crash | is tried again by the next process, after the same backoff |
///
/// Stopping takes no code: all that was acknowledged is in the store. An `Arc<Windowed>` is a sinker
/// too, which keeps the methods at hand.
///
/// # Traps
///
/// - **A window can be delivered twice,** with the same contents. Use its [`id`](Closed::id) as the
///   idempotency key.
/// - Some sources redeliver a message under another id. Give those an [`Options::identity`].
/// - The handler has no time limit, so wrap it in `tokio::time::timeout` if it may hang. To give up
///   after some tries, look at [`Closed::attempt`] and return `Poison`.
/// - The handler runs on the async runtime. Leave long computing and blocking to
///   [`split_reduce`](super::split_reduce).
/// - The engine hears of no failure of the handler. Watch the logs and the metrics.
pub struct Windowed {
    store: Arc<Store>,
    check: Check,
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
        let store = Store::open(dir.as_ref(), window, self).await?;
        let convert = Arc::new(convert::boxed(convert));
        let tasks = [
            tokio::spawn(delivery_task::run(store.clone(), convert.clone(), handler)),
            tokio::spawn(monitor::run(store.clone())),
        ];
        Ok(Windowed {
            check: admission::check(&store, convert),
            store,
            tasks: tasks.map(AbortOnDropHandle::new),
        })
    }
}

impl Windowed {
    /// Opens or creates the store in `dir`, and starts the timers and the deliveries.
    ///
    /// `convert` runs when a message arrives, so that a bad one goes to the fallback sink alone, and
    /// again when the handler reads it. The handler is cloned for each call.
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

    /// Closes the open windows now, and [drains](Self::drain). A restart needs no flush. It has no
    /// time limit, unlike [`flush_within`](Self::flush_within).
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
    /// Call it at the start of a release that corrects the cause. To discard a window, have the
    /// handler return `Ok` for its id.
    pub async fn retry_set_aside(&self) -> Result<u64, Error> {
        let count = self.store.run(|tx| tx.retry_set_aside()).await?;
        self.store.work.notify_one();
        Ok(count)
    }

    /// Cancels the handler, makes the store one file, and frees the directory. Batches then fail.
    /// Dropping the sink does the same, as soon as no transaction is under way.
    pub async fn stop(&self) {
        self.tasks.iter().for_each(AbortOnDropHandle::abort);
        self.store.close().await;
    }

    /// Flushes if that was asked for, and says what is left.
    async fn report_at_stop(&self) -> Result<(), Error> {
        let limit = self.store.options.flush_on_stop;
        let left = match limit {
            Some(limit) => {
                tracing::info!(?limit, "delivering the stored windows before the stop");
                self.flush_within(limit).await?
            }
            None => self.status().await?,
        };
        let (path, windows) = (&self.store.path, left.open + left.waiting);
        let (set_aside, messages) = (left.set_aside, left.messages);
        if messages == 0 {
            tracing::info!(?path, "no message is left in the store");
        } else if limit.is_some() {
            tracing::warn!(
                ?path,
                windows,
                set_aside,
                messages,
                "undelivered: keep the store"
            );
        } else {
            tracing::info!(
                ?path,
                windows,
                set_aside,
                messages,
                "stored for the next start"
            );
        }
        Ok(())
    }
}

#[async_trait]
impl Sinker for Windowed {
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        crate::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        let context = datums.context().clone();
        let Ok(datums) = datums.collect().await else {
            return Outcomes::default();
        };
        admission::answer(&self.store, &self.check, datums, &context).await
    }

    /// Makes the store one file, after the flush of [`Options::flush_on_stop`]. The sink keeps its
    /// directory and goes on working, and its next write brings the log back.
    async fn close_sink(&self) {
        match self.report_at_stop().await.and(self.store.fold().await) {
            Ok(()) | Err(Error::Stopped) => {}
            Err(error) => tracing::warn!(error = describe(&error), "cannot close the store"),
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
