//! Sinkers made of other sinkers, or of workers.

mod best_effort;
mod fan_out;
mod memory;
mod pool;
mod router;
mod worker;

pub use fan_out::FanOut;
pub use pool::{Grouping, Pool, pool};
pub use router::{InvalidGlob, Router, Subscription, Unmatched};
pub use worker::Worker;

use futures_util::future::join_all;

use crate::base::{DynSinker, guarded};
use crate::handler::Progress;
use crate::{Context, Datum, Outcome};

/// Calls sinkers side by side, each with the datums at some places of a batch.
async fn scatter<'a>(
    context: &Context,
    datums: &[Datum],
    shares: impl IntoIterator<Item = (&'a DynSinker<'static>, Vec<usize>)>,
) -> Vec<impl Iterator<Item = (usize, Outcome)>> {
    let call = async |(sinker, places): (_, Vec<usize>)| {
        let mut outcomes = guarded(sinker, context, share(datums, &places)).await;
        // A bare sinker may have written a key's later message after an earlier one failed.
        if outcomes.iter().any(Outcome::is_failure) {
            outcomes = retry_together(&share(datums, &places), outcomes);
        }
        places.into_iter().zip(outcomes)
    };
    let mut calls = Vec::new();
    for share in shares {
        calls.push(call(share));
    }
    join_all(calls).await
}

fn share(datums: &[Datum], places: &[usize]) -> Vec<Datum> {
    places.iter().map(|&place| datums[place].clone()).collect()
}

/// Fails a key's messages after its first failure. The retry may reach a destination that has them
/// all, and that must then get the later ones again too, after the earlier.
fn retry_together(datums: &[Datum], outcomes: Vec<Outcome>) -> Vec<Outcome> {
    let mut progress = Progress::new(datums.len());
    for (place, outcome) in outcomes.into_iter().enumerate() {
        progress.settle_sent(place, &datums[place], outcome);
    }
    progress.finish()
}
