use std::sync::Arc;

use super::context::Context;
use super::datums::Datums;
use super::sinker::Sinker;
use crate::{Datum, Outcome};

/// Calls a sinker from outside, as the server and the test engine do, and returns exactly one
/// outcome for each message. The sinker shares the batch, so the caller can still read it afterwards.
pub(crate) async fn call<S: Sinker + Sync + ?Sized>(
    sinker: &S,
    context: &Context,
    batch: &Arc<Vec<Datum>>,
) -> Vec<Outcome> {
    if batch.is_empty() {
        return Vec::new();
    }
    let datums = Datums::new(context.clone(), batch.clone());
    let outcomes = context.scope(async { sinker.sink_datums(datums).await });
    let mut outcomes = context.exactly(outcomes.await, batch.len());
    for (outcome, datum) in outcomes.iter_mut().zip(batch.iter()) {
        outcome.keep_keys(|| datum.keys());
    }
    outcomes
}
