//! Calls to one of a combinator's sinkers.

use crate::connector::{catch_panic, guarded};
use crate::{Context, Datum, Outcome, Sinker};

/// Sends the datums at some indices of a batch, and gives each index with its outcome.
pub(super) async fn call(
    sinker: &(impl Sinker + Sync + ?Sized),
    context: &Context,
    datums: &[Datum],
    indices: Vec<usize>,
) -> Vec<(usize, Outcome)> {
    let share = indices.iter().map(|&index| datums[index].clone()).collect();
    let outcomes = guarded(sinker, context, share).await;
    indices.into_iter().zip(outcomes).collect()
}

/// One sinker's panic must not keep the others from closing.
pub(super) async fn close(sinker: &(impl Sinker + Sync + ?Sized)) {
    if let Err(panic) = catch_panic(async { sinker.close_sink().await }).await {
        tracing::warn!(%panic, "a sink did not close");
    }
}
