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
use crate::{Context, Datum, Outcome};

/// Calls sinkers side by side, each with the datums at some places of a batch.
async fn scatter<'a>(
    context: &Context,
    datums: &[Datum],
    shares: impl IntoIterator<Item = (&'a DynSinker<'static>, Vec<usize>)>,
) -> Vec<impl Iterator<Item = (usize, Outcome)>> {
    let call = async |(sinker, places): (_, Vec<usize>)| {
        let outcomes = guarded(sinker, context, share(datums, &places)).await;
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
