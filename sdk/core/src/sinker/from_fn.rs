use std::fmt;

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::datums::Datums;
use super::on_close::OnClose;
use super::sinker::Sinker;
use super::via_datums::via_datums;
use crate::error::describe;
use crate::telemetry::warn_throttled;
use crate::{BoxError, Outcome, Outcomes, Poison, Response, SinkRequest};

/// A sinker from one async function over a batch's [`Datums`].
///
/// Pick it over [`batch`](crate::batch()) when the sink decides every outcome itself, as a wrapper
/// or a combinator does. Nothing is converted, retried or kept in order for it:
/// [`connector`](crate::connector) has those parts.
///
/// ```
/// use udsink::ResponseType::{FallBack, Success};
/// use udsink::{Datum, Datums, Outcome, testing};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let sink = udsink::from_fn(async |datums: Datums| {
///     let judge = |datum: &Datum| match datum.value() {
///         [] => Outcome::fallback_because("the value is empty"),
///         _ => Outcome::success(),
///     };
///     Ok(datums.iter().map(judge).collect())
/// });
/// assert_eq!(testing::send(&sink, ["a", ""]).await.types(), [Success, FallBack]);
/// # }
/// ```
///
/// There must be one outcome for each datum, in order, or the whole batch fails. The closure can
/// use `?` on any error. That too fails the whole batch, even if the error is [`Poison`], because
/// it does not say which message is bad.
///
/// A panic stops the server, as in any [`Sinker`]. The closure is cloned for each batch, so what it
/// captures should be cheap to clone.
pub fn from_fn<F, Fut>(handler: F) -> FnSink<F>
where
    F: FnOnce(Datums) -> Fut + Clone + Send + Sync,
    Fut: Future<Output = Result<Outcomes, BoxError>> + Send,
{
    FnSink {
        handler,
        on_close: OnClose::default(),
    }
}

/// The sinker that [`from_fn`] makes.
#[must_use]
pub struct FnSink<F> {
    handler: F,
    on_close: OnClose,
}

impl<F> FnSink<F> {
    /// Adds clean-up work for [`Sinker::close_sink`], which may run it more than once.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use udsink::{BoxSinker, Datums, Sinker};
    ///
    /// fn logged(inner: BoxSinker) -> impl Sinker {
    ///     let inner = Arc::new(inner);
    ///     let closing = inner.clone();
    ///     udsink::from_fn(async move |datums: Datums| {
    ///         let outcomes = inner.sink_datums(datums).await;
    ///         println!("{} outcomes", outcomes.len());
    ///         Ok(outcomes)
    ///     })
    ///     .on_close(async move || closing.close_sink().await)
    /// }
    /// ```
    pub fn on_close<C, Fut>(mut self, close: C) -> Self
    where
        C: FnOnce() -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = ()> + Send + 'static,
    {
        self.on_close.add(close);
        self
    }
}

#[async_trait]
impl<F, Fut> Sinker for FnSink<F>
where
    F: FnOnce(Datums) -> Fut + Clone + Send + Sync,
    Fut: Future<Output = Result<Outcomes, BoxError>> + Send,
{
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        let len = datums.len();
        let context = datums.context().clone();
        let handled = self.handler.clone()(datums);
        handled.await.unwrap_or_else(|error| {
            let text = failure_text(&error);
            if !context.is_lost() {
                warn_throttled!(messages = len, error = text, "a batch failed");
            }
            vec![Outcome::failure(text); len].into()
        })
    }

    async fn close_sink(&self) {
        self.on_close.run().await;
    }
}

/// The text is logged, here and by the engine, and poison's own text may quote a payload.
fn failure_text(error: &BoxError) -> String {
    if !Poison::is_in(&**error) {
        return describe(&**error);
    }
    let kind = Poison::kind_in(&**error).unwrap_or("other");
    tracing::debug!(kind, reason = describe(&**error), "why a batch is poison");
    format!(
        "poison ({kind}), but an error from `from_fn` fails the whole batch: give the bad message \
         an outcome of its own, as `connector::Diverter` does"
    )
}

impl<F> fmt::Debug for FnSink<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FnSink").finish_non_exhaustive()
    }
}
