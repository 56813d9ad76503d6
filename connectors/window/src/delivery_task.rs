//! The task that fires the timers, and takes closed windows to the handler one by one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{error::Error as StdError, sync::Arc, time::Duration};

use tokio::time::{Instant, timeout};
use tracing::Instrument;
use udsink_core::connector::{catch_panic, describe, truncate, warn_throttled};
use udsink_core::{BoxError, ErrorClass, Poison, convert::Boxed};

use super::recheck::{self, NO_LONGER_CONVERTS};
use super::store::{Due, Step, Store, Verdict};
use super::{closed::Closed, error::Error, report};

pub(super) struct DeliveryTask<T> {
    store: Arc<Store>,
    convert: Arc<Boxed<T>>,
    /// The time limit of the next try.
    time_limit: Option<Duration>,
    /// The row of the window that was rechecked last, so that its retries need not read it again.
    rechecked: Option<i64>,
}

impl<T> DeliveryTask<T> {
    pub(super) fn new(store: Arc<Store>, convert: Arc<Boxed<T>>) -> Self {
        Self {
            time_limit: store.options.timeout,
            store,
            convert,
            rechecked: None,
        }
    }

    /// Runs until its `Windowed` aborts it, which is safe at any point.
    pub(super) async fn run<F, Fut>(mut self, handler: F)
    where
        F: FnOnce(Closed<T>) -> Fut + Clone,
        Fut: Future<Output = Result<(), BoxError>>,
    {
        loop {
            match self.step(handler.clone()).await {
                Ok(()) => {}
                Err(Error::Stopped | Error::Damaged { .. }) => return,
                Err(error) => {
                    warn_throttled!(error = describe(&error), "no window can be delivered");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    async fn step<Fut: Future<Output = Result<(), BoxError>>>(
        &mut self,
        handler: impl FnOnce(Closed<T>) -> Fut,
    ) -> Result<(), Error> {
        match self.store.run(|tx| tx.next_step()).await? {
            Step::Tidied => {}
            Step::WaitUntil(time) => {
                tokio::select! {
                    () = self.store.work.notified() => {}
                    () = self.store.options.clock.nap_until(time) => {}
                }
                return Ok(());
            }
            Step::Deliver(mut due) => {
                let span = tracing::info_span!("window", id = due.id, attempt = due.attempt);
                let verdict = match self.deliver(&mut due, handler).instrument(span).await {
                    Ok(()) => {
                        report::delivered(&due);
                        Verdict::Delivered
                    }
                    Err(error) => self.judge(&due, &*error),
                };
                self.store.run(move |tx| tx.settle(&due, &verdict)).await?;
            }
        }
        self.store.progress.notify_waiters();
        Ok(())
    }

    /// Makes one try at a window.
    async fn deliver<Fut: Future<Output = Result<(), BoxError>>>(
        &mut self,
        due: &mut Due,
        handler: impl FnOnce(Closed<T>) -> Fut,
    ) -> Result<(), BoxError> {
        // The messages of any other window passed this very converter when they arrived.
        let is_from_before_the_start = due.row <= self.store.last_row_at_start();
        if (is_from_before_the_start || due.has_failed) && self.rechecked != Some(due.row) {
            let had_messages = due.len > 0;
            due.len -= recheck::run(&self.store, &self.convert, due).await?;
            self.rechecked = Some(due.row);
            if had_messages && due.len == 0 {
                return Ok(());
            }
        }
        let missed_a_message = Arc::new(AtomicBool::new(false));
        let window = Closed {
            due: Arc::new(due.clone()),
            store: self.store.clone(),
            convert: self.convert.clone(),
            missed_a_message: missed_a_message.clone(),
        };
        let result = self.within_time_limit(async { handler(window).await });
        let result = result.await;
        // Whatever the handler made of that error, the window must not be deleted with the message.
        if missed_a_message.load(Ordering::Relaxed) {
            self.rechecked = None;
            return Err(NO_LONGER_CONVERTS.into());
        }
        result
    }

    /// The limit doubles after a time-out, so a window that is only slow gets through in the end.
    async fn within_time_limit(
        &mut self,
        call: impl Future<Output = Result<(), BoxError>>,
    ) -> Result<(), BoxError> {
        let (Some(limit), Some(least)) = (self.time_limit, self.store.options.timeout) else {
            return catch_panic(call).await?;
        };
        let start = Instant::now();
        let Ok(result) = timeout(limit, catch_panic(call)).await else {
            self.time_limit = Some(limit.saturating_mul(2));
            let remedy = "the next try gets twice as long, and `Options::timeout` sets the limit";
            return Err(format!("the handler timed out after {limit:?}: {remedy}").into());
        };
        result??;
        self.time_limit = Some((2 * start.elapsed()).clamp(least, limit));
        Ok(())
    }

    fn judge(&self, due: &Due, error: &(dyn StdError + 'static)) -> Verdict {
        let text = truncate(&describe(error), 2000).to_owned();
        if ErrorClass::of(error) == ErrorClass::Poison {
            let kind = Poison::kind_in(error).unwrap_or("other");
            report::set_aside(&due.id, due.len, kind, &text);
            return Verdict::SetAside(text);
        }
        report::failed(due, &text);
        let backoff = self.store.options.backoff;
        let wait = backoff.wait_after(error, due.attempt, &due.id);
        Verdict::Failed { error: text, wait }
    }
}
