use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

use crate::telemetry::warn_throttled;
use crate::{Outcome, Outcomes};

tokio::task_local! {
    /// The context of the batch that this task is handling.
    static CURRENT: Context;
}

/// Tells a sinker that the server is stopping, or that the engine has gone away.
///
/// Each batch comes with one. `Context::default()` is for calling a sinker without a server, and
/// never reports a stop.
#[derive(Debug, Clone, Default)]
pub struct Context(Arc<Inner>);

#[derive(Debug, Default)]
struct Inner {
    stopping: CancellationToken,
    lost: OnceLock<()>,
    first_mistake: OnceLock<String>,
}

impl Context {
    /// Completes when the server is asked to stop, or the engine has gone away.
    ///
    /// A sinker should still finish the writes that it has begun. But if it is waiting for
    /// something that may never come, it should stop waiting and fail its messages.
    pub fn stopping(&self) -> impl Future<Output = ()> + Send + use<> {
        self.0.stopping.clone().cancelled_owned()
    }

    /// Whether [`stopping`](Self::stopping) has completed.
    pub fn is_stopping(&self) -> bool {
        self.0.stopping.is_cancelled()
    }

    /// Whether the engine has gone away. If so, start no further write: nobody will read the
    /// outcomes, and the whole batch will come again.
    #[inline]
    pub fn is_lost(&self) -> bool {
        self.0.lost.get().is_some()
    }

    /// Makes a context, and a handle with which you can stop it. Use this in a test, or for work
    /// that outlives a batch.
    ///
    /// ```
    /// use udsink::{BoxError, Context, Item, testing};
    ///
    /// async fn wait_for_room(item: Item<i64>) -> Result<(), BoxError> {
    ///     item.context().stopping().await;
    ///     Err("the sink is stopping".into())
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let (context, handle) = Context::stoppable();
    /// handle.stop();
    /// let item = Item::new(7, testing::request("7")).with_context(context);
    /// assert!(wait_for_room(item).await.is_err());
    /// # }
    /// ```
    pub fn stoppable() -> (Self, StopHandle) {
        let context = Self::default();
        (context.clone(), StopHandle(context))
    }

    /// The context of one stream of a server that stops with `shutdown`.
    pub(crate) fn under(shutdown: &CancellationToken) -> Self {
        Self(Arc::new(Inner {
            stopping: shutdown.child_token(),
            ..Inner::default()
        }))
    }

    /// The context of the batch that this task is handling, or else the default one.
    pub(super) fn current() -> Self {
        CURRENT.try_with(Self::clone).unwrap_or_default()
    }

    /// Makes this the [`current`](Self::current) context while `work` runs.
    pub(super) fn scope<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), work)
    }

    /// Says that nobody will read the outcomes.
    pub(crate) fn lose(&self) {
        self.0.lost.get_or_init(|| ());
        self.0.stopping.cancel();
    }

    /// With a wrong count nobody knows which outcome is whose, so every message fails.
    pub(crate) fn exactly(&self, outcomes: Outcomes, len: usize) -> Vec<Outcome> {
        if outcomes.len() == len {
            return outcomes.into_iter().collect();
        }
        vec![self.miscount(outcomes.len(), len); len]
    }

    /// Reports a wrong number of outcomes, and gives the failure for each of the messages.
    pub(crate) fn miscount(&self, given: usize, len: usize) -> Outcome {
        let mistake =
            format!("a handler must give one outcome for each message, but gave {given} for {len}");
        let failure = Outcome::failure(&mistake);
        if !self.is_lost() {
            self.mistake(mistake);
        }
        failure
    }

    /// Reports a breach of the contract that has been corrected. The text must hold no payload.
    pub(crate) fn mistake(&self, text: String) {
        warn_throttled!("{text}");
        self.0.first_mistake.get_or_init(|| text);
    }

    pub(crate) fn first_mistake(&self) -> Option<&str> {
        self.0.first_mistake.get().map(String::as_str)
    }
}

/// Stops a context made by [`Context::stoppable`]. Dropping the handle does not stop the context.
#[derive(Debug, Clone)]
pub struct StopHandle(Context);

impl StopHandle {
    /// Acts as if the server were stopping: [`Context::stopping`] completes.
    pub fn stop(&self) {
        self.0.0.stopping.cancel();
    }

    /// Acts as if the engine had gone away: the context stops, and [`Context::is_lost`] is true.
    pub fn disconnect(&self) {
        self.0.lose();
    }
}
