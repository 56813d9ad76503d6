use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use udsink::sinks::{BulkAction, OpenSearch};
use udsink::{BoxError, Datum, Outcomes, Sinker, convert, testing};
use udsink_testkit::{Mock, Received};

/// A message that spells out its own action.
#[derive(Deserialize)]
struct Spec {
    index: Option<Box<RawValue>>,
    create: Option<Box<RawValue>>,
    #[serde(rename = "in")]
    in_index: Option<String>,
    id: Option<String>,
    #[serde(default)]
    no_id: bool,
    routing: Option<String>,
    version: Option<u64>,
}

/// With no document, the action is a delete.
pub(crate) fn action(datum: &Datum) -> Result<BulkAction, BoxError> {
    let spec: Spec = convert::json(datum)?;
    let mut action = match (spec.index, spec.create) {
        (Some(document), _) => BulkAction::index(document.get()),
        (_, Some(document)) => BulkAction::create(document.get()),
        _ => BulkAction::delete(""),
    };
    action = spec.in_index.iter().fold(action, BulkAction::in_index);
    action = spec.id.iter().fold(action, BulkAction::id);
    if spec.no_id {
        action = action.no_id();
    }
    action = spec.routing.iter().fold(action, BulkAction::routing);
    Ok(spec.version.into_iter().fold(action, BulkAction::version))
}

pub(crate) fn sink(url: &str) -> impl Sinker + Send + Sync + use<> {
    OpenSearch::new(url).actions(action).unwrap()
}

/// Sends a JSON array of specs as one batch.
pub(crate) async fn send(sink: &(impl Sinker + Send + Sync), specs: Value) -> Outcomes {
    testing::send(sink, specs.as_array().unwrap().iter().map(Value::to_string)).await
}

/// Each action of a request: its metadata, and its document or null.
pub(crate) fn actions(post: &Received) -> Vec<(Value, Value)> {
    let mut lines = post.text().lines().map(|line| line.parse::<Value>());
    let mut actions = Vec::new();
    while let Some(line) = lines.next() {
        let line = line.unwrap();
        let (name, metadata) = line.as_object().unwrap().iter().next().unwrap();
        let document = (name != "delete").then(|| lines.next().unwrap().unwrap());
        actions.push((metadata.clone(), document.unwrap_or_default()));
    }
    actions
}

/// A server that answers each action with what `answer` makes of its metadata and its document.
pub(crate) fn index(
    answer: impl Fn(&Value, &Value) -> Value + Clone + Send + Sync + 'static,
) -> Mock {
    Mock::start(async move |post| {
        let item = |(metadata, document): &(Value, Value)| {
            let mut answer = answer(metadata, document);
            answer["_id"] = metadata["_id"].clone();
            json!({"index": answer})
        };
        json!({"items": Vec::from_iter(actions(&post).iter().map(item))}).to_string()
    })
}

pub(crate) fn healthy() -> Mock {
    index(|_, _| json!({"status": 201}))
}

pub(crate) fn refusal(status: u16, name: &str, reason: &str) -> Value {
    json!({"status": status, "error": {"type": name, "reason": reason}})
}
