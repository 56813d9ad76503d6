//! [`sink_datums`](crate::Sinker::sink_datums) in terms of [`sink`](crate::Sinker::sink).

use std::collections::HashMap;

use tokio::sync::mpsc;

use super::context::Context;
use super::datums::Datums;
use super::refill::with_input;
use crate::{Datum, Outcome, Outcomes, Response, SinkRequest};

pub(super) async fn via_requests<F: Future<Output = Vec<Response>>>(
    datums: Datums,
    sink: impl FnOnce(mpsc::Receiver<SinkRequest>) -> F,
) -> Outcomes {
    let responses = with_input(datums.share(), sink).await;
    align(&datums, responses, datums.context())
}

/// The one place where a handler's mistakes with ids are corrected.
fn align(batch: &[Datum], responses: Vec<Response>, context: &Context) -> Outcomes {
    let ids = || batch.iter().map(Datum::id_bytes);
    if ids().eq(responses.iter().map(|response| response.id.as_bytes())) {
        return responses.into_iter().map(Outcome::from).collect();
    }

    #[derive(Default)]
    struct Answers {
        requests: usize,
        responses: usize,
        outcome: Outcome,
    }
    let mut by_id = HashMap::<&[u8], Answers>::with_capacity(batch.len());
    for id in ids() {
        by_id.entry(id).or_default().requests += 1;
    }
    let mut unknown = 0;
    let mut repeated = 0;
    for mut response in responses {
        let Some(answers) = by_id.get_mut(std::mem::take(&mut response.id).as_bytes()) else {
            unknown += 1;
            continue;
        };
        answers.responses += 1;
        if answers.responses > answers.requests {
            repeated += 1;
        }
        answers.outcome.merge(response.into());
    }
    let forgotten = Outcome::failure(
        "the handler gave no response for this id: it forgot it, or returned before reading it",
    );
    let mut missing = 0;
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
    let outcomes = ids().map(outcome).collect();
    if unknown + repeated + missing > 0 {
        context.mistake(format!(
            "a handler must give one response for each request, but of {} ids {missing} had none, \
             {repeated} responses were repeats and {unknown} had unknown ids",
            batch.len()
        ));
    }
    outcomes
}
