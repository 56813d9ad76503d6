//! [`Sinker::sink`] in terms of [`Sinker::sink_datums`].

use std::sync::Arc;

use tokio::sync::mpsc;

use super::call::call;
use super::context::Context;
use super::sinker::Sinker;
use crate::{Datum, Response, SinkRequest};

/// More wrappers than anyone stacks, and few enough for the stack.
const MAX_DEPTH: usize = 32;
const CIRCULAR: &str = "this sinker's `sink` calls `via_datums`, which calls `sink_datums`, whose \
                        default calls `sink` again: override `sink_datums`";

tokio::task_local! {
    /// How many calls of `via_datums` are under way around this one.
    static DEPTH: usize;
}

/// Implements [`Sinker::sink`] for a sinker that overrides [`Sinker::sink_datums`].
///
/// Only a sinker that needs a named type has to write this pair: see [`from_fn`](crate::from_fn()).
///
/// ```
/// use tokio::sync::mpsc::Receiver;
/// use udsink::{Datums, Outcome, Outcomes, Response, SinkRequest, Sinker};
///
/// struct Refuse;
///
/// #[udsink::async_trait]
/// impl Sinker for Refuse {
///     async fn sink(&self, input: Receiver<SinkRequest>) -> Vec<Response> {
///         udsink::via_datums(self, input).await
///     }
///
///     async fn sink_datums(&self, datums: Datums) -> Outcomes {
///         datums.iter().map(|_| Outcome::fallback()).collect()
///     }
/// }
/// ```
pub async fn via_datums<S>(sinker: &S, mut input: mpsc::Receiver<SinkRequest>) -> Vec<Response>
where
    S: Sinker + Sync + ?Sized,
{
    let mut ids = Vec::new();
    let mut datums = Vec::new();
    while let Some(request) = input.recv().await {
        ids.push(request.id.clone());
        datums.push(Datum::from(request));
    }
    if ids.is_empty() {
        return Vec::new();
    }
    let context = Context::current();
    let depth = DEPTH.try_get().unwrap_or(0);
    if depth == MAX_DEPTH {
        context.mistake(CIRCULAR.to_owned());
        let fail = |id| Response::failure(id, CIRCULAR.to_owned());
        return ids.into_iter().map(fail).collect();
    }
    let batch = Arc::new(datums);
    let outcomes = DEPTH.scope(depth + 1, call(sinker, &context, &batch)).await;
    outcomes
        .into_iter()
        .zip(ids)
        .map(|(outcome, id)| outcome.into_response(id))
        .collect()
}
