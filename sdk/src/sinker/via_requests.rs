//! [`sink_datums`](crate::Sinker::sink_datums) in terms of [`sink`](crate::Sinker::sink).

use std::collections::HashMap;

use tokio::sync::mpsc;

use super::context::Context;
use super::datums::{Datums, Lost};
use super::feeder;
use super::ids::Ids;
use crate::{Outcome, Outcomes, Response, SinkRequest};

pub(super) async fn via_requests<F: Future<Output = Vec<Response>>>(
    datums: Datums,
    sink: impl FnOnce(mpsc::Receiver<SinkRequest>) -> F,
) -> Outcomes {
    let context = datums.context().clone();
    let (responses, ids) = feeder::feed(datums, sink).await;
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
