use std::{fmt, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::store::{Admission, Status, Store};
use super::{Closed, Error, Late, Options, Window, delivery_task, rule::Kind};
use crate::connector::{self, KeyOrder, describe, warn_throttled};
use crate::convert::Boxed;
use crate::{BoxError, Context, Datum, Datums, Outcome, Outcomes, Poison};
use crate::{Response, SinkRequest, Sinker};

/// A sinker that stores messages, acknowledges them, and delivers them later, a window at a time.
///
/// - **Success means committed,** with one sync for each batch. A message that comes again is
///   acknowledged without being stored again.
/// - **Windows are delivered one by one,** in the order in which they closed, and each is deleted
///   after its handler has returned `Ok`. So flush before you return.
/// - **An error or a panic is retried** with a backoff, for ever, and later windows wait. A
///   [`Poison`] error sets the window aside instead, where it is kept.
/// - **A window can come twice,** with the same [`id`](Closed::id) and contents. Dropping the sink
///   cancels its handler, and the next process delivers that window again.
pub struct Windowed {
    store: Arc<Store>,
    check: Check,
    delivery_task: AbortOnDropHandle<()>,
}

/// Lets a message in, or gives its outcome.
type Check = Box<dyn Fn(&Datum) -> Result<(), Outcome> + Send + Sync>;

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
        self.store.run(|tx| tx.status()).await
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

    /// Closes the open windows now, and [drains](Self::drain). Use it to empty a store for good: a
    /// restart needs no flush.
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

    /// Puts the windows that were set aside back in line, and returns how many there were.
    pub async fn retry_set_aside(&self) -> Result<u64, Error> {
        let count = self.store.run(|tx| tx.retry_set_aside()).await?;
        self.store.work.notify_one();
        Ok(count)
    }

    /// Cancels the handler, and waits until the directory is free to be opened again. Dropping the
    /// sink does the same without waiting.
    pub async fn stop(&self) {
        self.delivery_task.abort();
        self.store.close().await;
    }

    pub(super) fn start<T: 'static, F, Fut>(
        store: Arc<Store>,
        convert: Boxed<T>,
        handler: F,
    ) -> Self
    where
        F: FnOnce(Closed<T>) -> Fut + Clone + Send + 'static,
        Fut: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let convert = Arc::new(convert);
        let delivery_task =
            tokio::spawn(delivery_task::run(store.clone(), convert.clone(), handler));
        let on_poison = store.options.on_poison;
        let needs_time = matches!(store.window.kind, Kind::EventTime(_));
        let check = move |datum: &Datum| {
            if needs_time && datum.event_time().is_none() {
                let error = Poison::new("the message has no event time");
                return Err(on_poison.classify(datum, &error));
            }
            on_poison.convert(&*convert, datum).map(drop)
        };
        Self {
            store,
            check: Box::new(check),
            delivery_task: AbortOnDropHandle::new(delivery_task),
        }
    }

    /// Commits a batch, and holds it for as long as the store is full.
    async fn admit(
        &self,
        batch: Arc<[Datum]>,
        context: &Context,
    ) -> Result<Vec<Admission>, String> {
        const FULL: &str = "the store of windows is at its disk cap";
        loop {
            let (progress, batch) = (self.store.progress.notified(), batch.clone());
            let admitted = self.store.run(move |tx| tx.admit(&batch)).await;
            self.store.work.notify_one();
            if let Some(admissions) = admitted.map_err(|error| describe(&error))? {
                return Ok(admissions);
            }
            let cap = self.store.options.disk_cap;
            warn_throttled!(cap, "{FULL}, so batches wait until a window is delivered");
            tokio::select! {
                () = progress => {}
                () = context.stopping() => return Err(format!("{FULL}, and the sink is stopping")),
            }
        }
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
        let (mut indices, mut sound) = (Vec::new(), Vec::new());
        let mut order = KeyOrder::converting(datums, &self.check, |index, datum, ()| {
            indices.push(index);
            sound.push(datum);
        });
        if sound.is_empty() {
            return order.finish();
        }
        let sound: Arc<[Datum]> = sound.into();
        let outcome = |admission| match admission {
            Admission::Late(Late::Fallback) => Outcome::fallback(),
            _ => Outcome::success(),
        };
        let outcomes = match self
            .admit(sound.clone(), &context)
            .await
            .inspect(|all| report(all))
        {
            Ok(admissions) => admissions.into_iter().map(outcome).collect(),
            Err(error) => vec![Outcome::failure(error); sound.len()],
        };
        for ((index, datum), outcome) in indices.into_iter().zip(&*sound).zip(outcomes) {
            order.settle(index, datum, outcome);
        }
        order.finish()
    }

    async fn close_sink(&self) {
        let Some(limit) = self.store.options.flush_on_stop else {
            return;
        };
        match self.flush_within(limit).await {
            Ok(left) if left.messages == 0 => tracing::info!("every window has been delivered"),
            Ok(left) => tracing::warn!(?left, "windows are left in the store: keep its volume"),
            Err(error) => tracing::warn!(error = describe(&error), "cannot flush the windows"),
        }
    }
}

fn report(admissions: &[Admission]) {
    for (kind, result) in [
        (Admission::Stored, "stored"),
        (Admission::Duplicate, "duplicate"),
        (Admission::Late(Late::Keep), "late_kept"),
        (Admission::Late(Late::Fallback), "late_fallback"),
        (Admission::Late(Late::Drop), "late_dropped"),
    ] {
        let messages = admissions.iter().filter(|&&other| other == kind).count();
        let labels = [("result", result)];
        connector::count("udsink_window_messages_total", &labels, messages);
        if messages > 0 && matches!(kind, Admission::Late(Late::Fallback | Late::Drop)) {
            warn_throttled!(
                messages,
                result,
                "messages came after their window had closed"
            );
        }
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
