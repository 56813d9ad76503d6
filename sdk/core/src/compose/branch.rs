//! Calls to one of a combinator's sinkers.

use crate::connector::{KeyOrder, catch_panic, guarded};
use crate::{BoxSinker, Context, Datum, Outcome};

/// Sends the datums at some indices of a batch, and gives each index with its outcome.
pub(super) async fn call(
    sinker: &BoxSinker,
    context: &Context,
    datums: &[Datum],
    indices: Vec<usize>,
) -> impl Iterator<Item = (usize, Outcome)> + use<> {
    let share: Vec<_> = indices.iter().map(|&index| datums[index].clone()).collect();
    let mut outcomes = guarded(sinker, context, share).await;
    // A bare sinker may have written a key's later message after an earlier one failed.
    if outcomes.iter().any(Outcome::is_failure) {
        outcomes = KeyOrder::apply(indices.iter().map(|&index| &datums[index]), outcomes);
    }
    indices.into_iter().zip(outcomes)
}

/// One sinker's panic must not keep the others from closing.
pub(super) async fn close(sinker: &BoxSinker) {
    if let Err(panic) = catch_panic(async { sinker.close_sink().await }).await {
        tracing::warn!(%panic, "a sink did not close");
    }
}
