//! Each method of [`Sinker`] in terms of the other.

use std::collections::HashMap;

use tokio::sync::mpsc;

use super::{Context, Datums, Ids, Lost, Sinker, feeder};
use crate::datum::{Datum, SinkRequest};
use crate::{Outcome, Outcomes, Response};

/// Implements [`Sinker::sink`] for a sinker that overrides [`Sinker::sink_datums`].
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
///         let Ok(batch) = datums.collect().await else { return Outcomes::default() };
///         batch.iter().map(|_| Outcome::fallback()).collect()
///     }
/// }
/// ```
pub async fn via_datums<S>(sinker: &S, mut input: mpsc::Receiver<SinkRequest>) -> Vec<Response>
where
    S: Sinker + Sync + ?Sized,
{
    let (mut ids, mut datums) = (Vec::new(), Vec::new());
    while let Some(request) = input.recv().await {
        ids.push(request.id.clone());
        datums.push(Datum::from(request));
    }
    if ids.is_empty() {
        return Vec::new();
    }
    let context = Context::default();
    let outcomes = sinker.sink_datums(context.datums(datums)).await;
    let outcomes = outcomes.exactly(ids.len(), &context).into_iter();
    outcomes
        .zip(ids)
        .map(|(outcome, id)| outcome.into_response(id))
        .collect()
}

pub(super) async fn via_requests<S>(sinker: &S, datums: Datums) -> Outcomes
where
    S: Sinker + Sync + ?Sized,
{
    let context = datums.context().clone();
    let (responses, ids) = feeder::feed(datums, |input| sinker.sink(input)).await;
    match ids {
        Ok(ids) => align(&ids, responses, &context),
        Err(Lost) => Outcomes::default(),
    }
}

/// The one place where a handler's mistakes with ids are corrected.
fn align(ids: &Ids, responses: Vec<Response>, context: &Context) -> Outcomes {
    let answered = responses.iter().map(|response| response.id.as_bytes());
    if ids.iter().eq(answered) {
        return responses.into_iter().map(Outcome::from).collect();
    }

    #[derive(Default)]
    struct Answers {
        requests: usize,
        responses: usize,
        outcome: Outcome,
    }
    let mut by_id = HashMap::<&[u8], Answers>::with_capacity(ids.len());
    for id in ids.iter() {
        by_id.entry(id).or_default().requests += 1;
    }
    let (mut unknown, mut repeated, mut missing) = (0, 0, 0);
    for mut response in responses {
        let Some(answers) = by_id.get_mut(std::mem::take(&mut response.id).as_bytes()) else {
            unknown += 1;
            continue;
        };
        answers.responses += 1;
        repeated += usize::from(answers.responses > answers.requests);
        answers.outcome.merge(response.into());
    }
    let forgotten = Outcome::failure(
        "the handler gave no response for this id: it forgot it, or returned before reading it",
    );
    let outcome = |id| match by_id.get_mut(id) {
        Some(answers) if answers.responses >= answers.requests => match answers.requests {
            1 => std::mem::take(&mut answers.outcome),
            _ => answers.outcome.clone(),
        },
        _ => {
            missing += 1;
            forgotten.clone()
        }
    };
    let outcomes = ids.iter().map(outcome).collect();
    if unknown + repeated + missing > 0 {
        context.mistake(format!(
            "a handler must give one response for each request, but of {} ids {missing} had none, \
             {repeated} responses were repeats and {unknown} had unknown ids",
            ids.len()
        ));
    }
    outcomes
}
