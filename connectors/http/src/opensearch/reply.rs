//! Reads the reply to a `_bulk` request, and finds each action's answer in it.

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::value::RawValue;
use udsink_core::BoxError;
use udsink_core::connector::Split;

use super::action::BulkAction;
use super::answer::{Answer, Meaning, Written, out_of_memory};
use super::cause::{Cause, Fault};
use crate::reply::HttpReply;
use crate::report::join;
use crate::settings::Results;
use crate::verdict::Verdict;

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
    let status = reply.status().as_u16();
    let verdict = match status {
        200..300 => return Ok(()),
        // Bad documents are refused one by one, so these are about the URL.
        400 | 409 | 422 => Verdict::Failed,
        413 => reply.verdict(),
        _ => Verdict::of(status),
    };
    let cause = Cause::of(reply.json::<Refusal>().ok().map(|refusal| refusal.error));
    let details = String::from_utf8_lossy(reply.body());
    let remedy = match cause.fault() {
        Some(Fault::Memory) if can_never_fit(reply, cause.bytes_limit) => {
            let summary = "the document alone is over the limit of the server's memory breaker";
            return Verdict::Suspected.explain(summary, details);
        }
        Some(Fault::Memory) => return Err(out_of_memory(cause.name, &details)),
        Some(Fault::Index(remedy)) => remedy,
        _ if cause.starts_with("Validation Failed: 1: index is missing") => {
            "name an index, in the URL's path or with `BulkAction::in_index`"
        }
        _ if cause.starts_with("request [") => "the URL's query has an unknown parameter",
        _ if cause.name.is_empty() && matches!(status, 400 | 404 | 405) => "check the URL's path",
        _ => "",
    };
    verdict.explain(join(cause.name, ": ", remedy), details)
}

/// Whether the request is one action that an idle server would refuse too.
fn can_never_fit(reply: &HttpReply, bytes_limit: u64) -> bool {
    let Ok(actions) = reply.batch::<BulkAction>() else {
        return false;
    };
    // The breaker counts a request twice: once for its bytes, and once for what is made of them.
    let needed = 2 * actions.first().value.usual_len() as u64;
    actions.len() == 1 && bytes_limit > 0 && needed > bytes_limit
}

/// An action, and the answer that is in its place in the reply.
struct Pair<'a> {
    answer: &'a Answer<'a>,
    meaning: Meaning,
    sent_id: Option<&'a str>,
}

impl Pair<'_> {
    fn has_own_id(&self) -> bool {
        self.sent_id.is_some() && self.answer.id() == self.sent_id
    }

    /// OpenSearch mixes up the answers for documents that an ingest pipeline fails or drops. Their
    /// ids prove nothing, because a pipeline can also change those.
    ///
    /// For an action with no id, a shard's answer is taken by its place alone. Nothing else is
    /// known of it, and another try would store the document twice.
    fn is_certain(&self) -> bool {
        self.meaning.is_from_shard() && (self.has_own_id() || self.sent_id.is_none())
    }
}

/// Gives a result for each action.
///
/// The answers that are not certain may belong to each other's actions. That does no harm if they
/// all mean the same. Otherwise those actions are sent again, in smaller requests.
pub(super) fn read(reply: &HttpReply) -> Result<Results<Written>, BoxError> {
    let actions = reply.batch::<BulkAction>()?;
    let items = items(reply, actions.len())?;
    let url_index = url_index(reply);
    let pairs = actions.values().zip(&items).map(|(action, item)| Pair {
        answer: &item.answer,
        meaning: item.answer.meaning(action, &url_index),
        sent_id: action.sent_id(),
    });
    let pairs = Vec::from_iter(pairs);
    let uncertain = Vec::from_iter(pairs.iter().filter(|pair| !pair.is_certain()));
    let is_clear = are_interchangeable(&uncertain);
    let result = |pair: &Pair| {
        if is_clear || pair.is_certain() {
            return pair.answer.result(pair.meaning);
        }
        let summary = "the reply does not show which document each answer is for";
        Err(Split::new(Verdict::Failed.error(summary, "")).into())
    };
    Ok(pairs.iter().map(result).collect())
}

fn are_interchangeable(pairs: &[&Pair]) -> bool {
    let [first, _, ..] = pairs else {
        return true;
    };
    let meaning = first.meaning;
    if meaning.is_acknowledged() {
        return pairs.iter().all(|pair| pair.meaning.is_acknowledged());
    }
    // A dead letter must not get the reason of another document.
    let keeps_reason = |pair: &Pair| pair.has_own_id() || !meaning.blames_the_document();
    let agrees = |pair: &&Pair| pair.meaning == meaning && keeps_reason(pair);
    meaning != Meaning::Fault(Fault::Unparsed) && pairs.iter().all(agrees)
}

fn items(reply: &HttpReply, len: usize) -> Result<Vec<Item<'_>>, BoxError> {
    let details = match reply.json::<Reply>() {
        Ok(Reply { items }) if items.len() == len => return Ok(items),
        Ok(_) => "it has too few or too many items".into(),
        Err(error) => error.to_string(),
    };
    let summary = "the reply is not that of a `_bulk` request: check the URL";
    Err(Verdict::Failed.error(summary, details))
}

/// The segment of the URL's path before `_bulk`.
fn url_index(reply: &HttpReply) -> String {
    let segment = reply.target.url.path().rsplit('/').nth(1);
    let name = percent_decode_str(segment.unwrap_or_default());
    name.decode_utf8_lossy().into_owned()
}
