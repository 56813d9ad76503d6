//! Reads the reply to a `_bulk` request, and finds each action's answer in it.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::action::BulkAction;
use super::answer::{Answer, Cause, Meaning};
use crate::sinks::{HttpReply, Verdict};
use udsink_core::{BoxError, Poison};

#[derive(Deserialize)]
struct Reply<'a> {
    #[serde(borrow)]
    items: Vec<Item<'a>>,
}

#[derive(Deserialize)]
struct Item<'a> {
    #[serde(borrow, rename = "index", alias = "create", alias = "delete")]
    answer: Answer<'a>,
}

#[derive(Deserialize)]
struct Refusal<'a> {
    #[serde(borrow)]
    error: &'a RawValue,
}

/// Judges the request as a whole.
pub(super) fn classify(reply: &HttpReply) -> Result<(), BoxError> {
    let verdict = match reply.status().as_u16() {
        200..300 => return Ok(()),
        // Bad documents are refused one by one, so these are about the URL.
        400 | 422 => Verdict::Failed,
        status => Verdict::of(status),
    };
    let cause = Cause::of(reply.json::<Refusal>().ok().map(|refusal| refusal.error));
    let summary = match cause.name {
        _ if cause.starts_with("Validation Failed: 1: index is missing") => {
            "name an index, in the URL's path or with `BulkAction::in_index`"
        }
        _ if cause.starts_with("request [") => "the URL's query has an unknown parameter",
        "" if matches!(reply.status().as_u16(), 400 | 404 | 405) => "check the URL's path",
        name => name,
    };
    verdict.explain(summary, String::from_utf8_lossy(reply.body()))
}

/// Gives a result for each action.
///
/// Documents that an ingest pipeline has refused or dropped can have each other's places in the
/// reply, so their answers are found by id. All others are in their own places, but a pipeline may
/// have changed their ids.
pub(super) fn read_items(reply: &HttpReply) -> Result<Vec<Result<(), BoxError>>, BoxError> {
    let actions = reply.batch::<BulkAction>()?;
    let items = match reply.json::<Reply>() {
        Ok(Reply { items }) if items.len() == actions.len() => items,
        other => {
            let summary = "the reply is not that of a `_bulk` request: check the URL";
            let details = other
                .err()
                .unwrap_or("it has too few or too many items".into());
            return Verdict::Failed
                .explain(summary, details)
                .map(|()| Vec::new());
        }
    };
    let answers = || items.iter().map(|item| &item.answer);
    let mut by_id = HashMap::<_, Vec<_>>::new();
    for answer in answers().filter(|answer| answer.may_be_from_pipeline()) {
        by_id.entry(answer.id()).or_default().push(answer);
    }

    let read = |(action, in_place): (&BulkAction, &Answer)| {
        let id = action.id.as_deref();
        let found = (by_id.get(&id)).filter(|_| in_place.may_be_from_pipeline());
        let answer = match found {
            Some(found) if in_place.id() != id => found[0],
            _ => in_place,
        };
        let meaning = answer.meaning(action);
        let disagrees = |other: &&Answer| other.meaning(action) != meaning;
        let is_unclear =
            meaning == Meaning::Unparsed || found.is_some_and(|found| found.iter().any(disagrees));
        match is_unclear && actions.len() > 1 {
            // Poison for a whole call blames no message: the driver sends each half again.
            true => Err(Poison::new("the reply does not say which document is bad").into()),
            false => Ok(answer.result(meaning)),
        }
    };
    actions.values().zip(answers()).map(read).collect()
}
