//! Sinkers made of other sinkers.

mod best_effort;
mod fan_out;
mod memory;
mod router;

pub use fan_out::FanOut;
pub use router::{InvalidGlob, Router, Subscription, Unmatched};

use futures_util::future::join_all;

use crate::connector::{KeyOrder, guarded};
use crate::sinker::DynSinker;
use crate::{Context, Datum, Outcome};

/// Calls sinkers side by side, each with the datums at some indices of a batch.
async fn scatter<'a>(
    context: &Context,
    datums: &[Datum],
    shares: impl IntoIterator<Item = (&'a DynSinker<'static>, Vec<usize>)>,
) -> Vec<impl Iterator<Item = (usize, Outcome)>> {
    let call = async |(sinker, indices): (_, Vec<usize>)| {
        let mut outcomes = guarded(sinker, context, share(datums, &indices)).await;
        // A bare sinker may have written a key's later message after an earlier one failed.
        if outcomes.iter().any(Outcome::is_failure) {
            outcomes = KeyOrder::apply(&share(datums, &indices), outcomes);
        }
        indices.into_iter().zip(outcomes)
    };
    let mut calls = Vec::new();
    for share in shares {
        calls.push(call(share));
    }
    join_all(calls).await
}

pub(crate) fn share(datums: &[Datum], indices: &[usize]) -> Vec<Datum> {
    indices.iter().map(|&index| datums[index].clone()).collect()
}
