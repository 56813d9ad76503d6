//! Indexes JSON objects through the `_bulk` API of Elasticsearch or OpenSearch.
//!
//! `BULK_URL` is the full URL, with the index and any credentials, such as
//! `https://user:password@search.example.com:9200/products/_bulk`.
//!
//! The request and the reply follow that API's documentation. It was tested against a mock, and not
//! against either server.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use udsink::sinks::{Http, HttpReply, Verdict};
use udsink::{Batch, BoxError, Datum, Server, convert};

/// A 400 with one of these in its error is about the index, so any document would get it.
const ABOUT_THE_INDEX: [&str; 6] = [
    "index_closed_exception",
    "invalid_index_name_exception",
    "maximum normal shards open",
    "no write index is defined",
    "only write ops with an op_type of create",
    "pipeline with id [",
];

/// A message's two lines of the request. Its `_id` makes a second try replace the first.
fn action(datum: &Datum) -> Result<String, BoxError> {
    let document: Box<RawValue> = convert::json(datum)?;
    if !document.get().starts_with('{') {
        return Err("the value is not a JSON object".into());
    }
    let (id, line) = (datum.fingerprint(), document.get().replace(['\n', '\r'], ""));
    Ok(format!("{{\"index\":{{\"_id\":\"{id}\"}}}}\n{line}\n"))
}

#[derive(Deserialize)]
struct Reply {
    /// Each is under the name of its action.
    items: Vec<HashMap<String, Item>>,
}

#[derive(Deserialize)]
struct Item {
    status: u16,
    error: Option<Value>,
}

fn judge(item: Item) -> Result<(), BoxError> {
    let error = item.error.map(|error| format!(": {error}")).unwrap_or_default();
    let verdict = match Verdict::of(item.status) {
        Verdict::Poison if ABOUT_THE_INDEX.iter().any(|sign| error.contains(sign)) => Verdict::Failed,
        verdict => verdict,
    };
    verdict.because(format_args!("the index answered {}{error}", item.status))
}

fn judge_items(reply: &HttpReply) -> Result<Vec<Result<(), BoxError>>, BoxError> {
    let items = reply.json::<Reply>()?.items.into_iter();
    Ok(items.flat_map(HashMap::into_values).map(judge).collect())
}

fn judge_request(reply: &HttpReply) -> Verdict {
    match reply.status().as_u16() {
        // Bad documents are refused one by one, so this is about the URL.
        400 => Verdict::Failed,
        status => Verdict::of(status),
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let _telemetry = udsink::telemetry::init()?;
    let body = |actions: &Batch<String>| Ok(actions.values().map(String::as_str).collect::<String>());
    let sink = Http::from_env("BULK_URL")
        .header("Content-Type", "application/x-ndjson")
        .classify(judge_request)
        .read_items(judge_items)
        .batch(action, body)?
        .unordered()
        .name("bulk");
    Server::new(sink).start().await
}
