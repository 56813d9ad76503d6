//! The task that fires the timers, and takes closed windows to the handler one by one.

use std::{sync::Arc, time::Duration};

use tracing::Instrument;

use super::store::{Due, Step, Store, Verdict};
use super::{closed::Closed, error::Error};
use crate::connector::{self, catch_panic, describe, report_fault, truncate, warn_throttled};
use crate::{BoxError, Poison, convert::Boxed};

/// Runs until its `Windowed` aborts it, which is safe at any point.
pub(super) async fn run<T, F, Fut>(store: Arc<Store>, convert: Arc<Boxed<T>>, handler: F)
where
    F: FnOnce(Closed<T>) -> Fut + Clone,
    Fut: Future<Output = Result<(), BoxError>>,
{
    loop {
        let handler = handler.clone();
        let deliver = |due| {
            handler(Closed {
                due,
                store: store.clone(),
                convert: convert.clone(),
            })
        };
        match step(&store, deliver).await {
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
    store: &Arc<Store>,
    deliver: impl FnOnce(Arc<Due>) -> Fut,
) -> Result<(), Error> {
    match store.run(|tx| tx.next_step()).await? {
        Step::Tidied => {}
        Step::WaitUntil(time) => {
            tokio::select! {
                () = store.work.notified() => {}
                () = store.options.clock.nap_until(time) => {}
            }
            return Ok(());
        }
        Step::Deliver(due) => {
            let due = Arc::new(due);
            let span = tracing::info_span!("window", id = due.id, attempt = due.attempt);
            let call = catch_panic(async { deliver(due.clone()).await });
            let result = call.instrument(span).await;
            let verdict = judge(&due, result.unwrap_or_else(|panic| Err(panic.into())));
            store.run(move |tx| tx.settle(&due, &verdict)).await?;
        }
    }
    store.progress.notify_waiters();
    Ok(())
}

fn judge(due: &Due, result: Result<(), BoxError>) -> Verdict {
    let count = |result| connector::count("udsink_windows_total", &[("result", result)], 1);
    let (id, messages, attempt) = (&due.id, due.len, due.attempt);
    let Err(cause) = result else {
        tracing::debug!(id, messages, "a window was delivered");
        count("delivered");
        return Verdict::Delivered;
    };
    let error = truncate(&describe(&*cause), 2000).to_owned();
    if Poison::is_in(&*cause) {
        warn_throttled!(id, messages, error, "a poison window is set aside");
        count("set_aside");
        let message = format!("window {id} is set aside, with its {messages} messages");
        let details = format!("{error}\nCorrect the cause, and call `Windowed::retry_set_aside`.");
        report_fault("Window set aside", &message, &details);
        Verdict::SetAside(error)
    } else {
        warn_throttled!(id, attempt, error, "a window failed, and will be retried");
        count("failed");
        Verdict::Failed(error)
    }
}
