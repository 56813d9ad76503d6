use crate::{BoxError, Outcome, Outcomes};

/// What a [`batch`](crate::batch()) handler can return inside `Ok`.
///
/// `()` is success for every message, an [`Outcome`] is that outcome for every message, and
/// [`Outcomes`], as from [`Batch::reply`](crate::Batch::reply), holds one for each.
///
/// A `Vec` of results is for a destination that accepts or rejects each message separately, as a
/// bulk API does. An error in the `Vec` is treated like one that the handler returns, but applies
/// to that message alone.
///
/// ```
/// use udsink::ResponseType::{Failure, FallBack, Success};
/// use udsink::{Batch, BoxError, Poison, Throttled, convert, testing};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let sink = udsink::batch(convert::i64, async |statuses: Batch<i64>| {
///     let judge = |status: &i64| -> Result<(), BoxError> {
///         match status {
///             200..300 => Ok(()),
///             429 => Err(Throttled::new("the queue is full").into()),
///             _ => Err(Poison::new("the mapping does not fit").into()),
///         }
///     };
///     Ok(statuses.values().map(judge).collect::<Vec<_>>())
/// });
/// let outcomes = testing::send(&sink, ["201", "429", "400"]).await;
/// assert_eq!(outcomes.types(), [Success, Failure, FallBack]);
/// assert_eq!(outcomes[2].reason(), Some("the mapping does not fit"));
/// # }
/// ```
#[diagnostic::on_unimplemented(
    message = "a batch handler cannot return `Ok({Self})`",
    note = "return `Ok(())`, `Ok(an Outcome)`, `Ok(batch.reply(..))`, or `Ok` of a `Vec` with a `Result` for each message"
)]
pub trait IntoOutcomes {
    /// A result for each of the call's `len` messages.
    fn into_results(self, len: usize) -> Vec<Result<Outcome, BoxError>>;
}

impl<R: Into<Outcome>, E: Into<BoxError>> IntoOutcomes for Vec<Result<R, E>> {
    fn into_results(self, _: usize) -> Vec<Result<Outcome, BoxError>> {
        let widen = |result: Result<R, E>| result.map(Into::into).map_err(Into::into);
        self.into_iter().map(widen).collect()
    }
}

impl IntoOutcomes for () {
    fn into_results(self, len: usize) -> Vec<Result<Outcome, BoxError>> {
        (0..len).map(|_| Ok(Outcome::success())).collect()
    }
}

impl IntoOutcomes for Outcome {
    fn into_results(self, len: usize) -> Vec<Result<Outcome, BoxError>> {
        std::iter::repeat_n(self, len).map(Ok).collect()
    }
}

impl IntoOutcomes for Outcomes {
    fn into_results(self, _: usize) -> Vec<Result<Outcome, BoxError>> {
        self.into_iter().map(Ok).collect()
    }
}
