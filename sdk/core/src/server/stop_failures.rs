//! Lets `close_sink`, which returns nothing, make the stop fail.

use std::fmt::Display;
use std::sync::Arc;

use parking_lot::Mutex;

use super::error::ServerError;

tokio::task_local! {
    static CURRENT: StopFailures;
}

/// Makes the server that is stopping return [`ServerError::Unfinished`], so that the process exits
/// with 1.
///
/// It is for a sinker that acknowledges messages once they are on its own disk, and could not pass
/// them all on. `reason` is printed, so it should say what is left and what to do.
///
/// ```
/// # use tokio::sync::mpsc::Receiver;
/// # use udsink::{Response, SinkRequest, Sinker};
/// # struct Spool;
/// # impl Spool { async fn upload(&self) -> std::io::Result<()> { Ok(()) } }
/// #[udsink::async_trait]
/// impl Sinker for Spool {
/// #   async fn sink(&self, _: Receiver<SinkRequest>) -> Vec<Response> { Vec::new() }
///     async fn close_sink(&self) {
///         if let Err(error) = self.upload().await {
///             udsink::connector::fail_stop(format!("keep the spool, which is not uploaded: {error}"));
///         }
///     }
/// }
/// ```
///
/// Call it from [`close_sink`](crate::Sinker::close_sink) itself, or as that is dropped at the stop
/// deadline. Anywhere else, such as in a task that the method has spawned, it only logs the reason.
pub fn fail_stop(reason: impl Display) {
    let reason = reason.to_string();
    tracing::error!("{reason}");
    let _ = CURRENT.try_with(|failures| failures.0.lock().push(reason));
}

/// The reasons that one server's `close_sink` has given.
#[derive(Clone, Default)]
pub(super) struct StopFailures(Arc<Mutex<Vec<String>>>);

impl StopFailures {
    pub(super) fn collect_from<F: Future>(
        &self,
        hook: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), hook)
    }

    pub(super) fn into_result(self) -> Result<(), ServerError> {
        let reasons = self.0.lock();
        if reasons.is_empty() {
            return Ok(());
        }
        let text = reasons.join("; ");
        Err(ServerError::Unfinished { text })
    }
}
