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

/// A message's two lines of the request. Its `_id` makes a second try replace the first.
fn action(datum: &Datum) -> Result<String, BoxError> {
    let document: Box<RawValue> = convert::json(datum)?;
    if !document.get().starts_with('{') {
        return Err("the value is not a JSON object".into());
    }
    let (id, line) = (
        datum.fingerprint(),
        document.get().replace(['\n', '\r'], ""),
    );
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
    #[serde(default)]
    error: Value,
}

/// Whether any document would get this error, although its status is 400.
fn is_about_the_index(error: &Value) -> bool {
    let reason = error["reason"].as_str().unwrap_or_default();
    match error["type"].as_str().unwrap_or_default() {
        "index_closed_exception" | "invalid_index_name_exception" | "validation_exception" => true,
        "illegal_argument_exception" => ["no write index", "only write ops", "pipeline with id"]
            .iter()
            .any(|start| reason.starts_with(start)),
        _ => false,
    }
}

fn judge(Item { status, error }: Item) -> Result<(), BoxError> {
    let verdict = match Verdict::of(status) {
        Verdict::Poison if is_about_the_index(&error) => Verdict::Failed,
        verdict => verdict,
    };
    verdict.because(format_args!("the index answered {status}: {error}"))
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
    let body =
        |actions: &Batch<String>| Ok(actions.values().map(String::as_str).collect::<String>());
    let sink = Http::from_env("BULK_URL")
        .header("Content-Type", "application/x-ndjson")
        .classify(judge_request)
        .read_items(judge_items)
        .batch(action, body)?
        .unordered()
        .name("bulk");
    Server::new(sink).start().await
}
