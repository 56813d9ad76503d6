//! Turns a change event into an action. Rows stay JSON text, so that numbers keep every digit.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;
use udsink::convert::parse_json;
use udsink::{BoxError, Datum, Poison, Skip, sinks::BulkAction};

/// Takes a deleted row's place, and keeps its version for good. After a real delete, the server
/// forgets the version within `index.gc_deletes`, and an old event would then bring the row back.
const DELETED: &str = r#"{"__deleted":true}"#;
/// Debezium's stand-in for a large value that an update did not change.
const UNAVAILABLE: &str = r#""__debezium_unavailable_value""#;

/// What Kafka Connect puts around an event, unless `schemas.enable` is false.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wrapper<'a> {
    #[serde(rename = "schema")]
    _schema: Option<IgnoredAny>,
    #[serde(borrow)]
    payload: &'a RawValue,
}

#[derive(Deserialize)]
struct Change<'a> {
    op: &'a str,
    source: Source,
    before: Option<&'a RawValue>,
    after: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Source {
    table: String,
    lsn: u64,
}

#[derive(Deserialize)]
struct Row<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
}

pub fn action(datum: &Datum) -> Result<BulkAction, BoxError> {
    let event = match parse_json::<Wrapper>(datum.value()) {
        Ok(wrapper) => wrapper.payload.get().as_bytes(),
        Err(_) => datum.value(),
    };
    // A tombstone follows each delete, and only tells Kafka to compact its log.
    if matches!(event.trim_ascii(), b"" | b"null") {
        return Err(Skip.into());
    }
    let change: Change = parse_json(event)?;
    let (row, document) = match (change.op, change.before, change.after) {
        ("c" | "r" | "u", _, Some(after)) => (after, after.get()),
        ("d", Some(before), _) => (before, DELETED),
        // A message that an application wrote to the log. It changes no row.
        ("m", ..) => return Err(Skip.into()),
        ("t", ..) => return refuse("truncate", "the table was emptied, but its index was not"),
        _ => return refuse("operation", "`op` is unknown, or its row is missing"),
    };
    if document.contains(UNAVAILABLE) {
        let text = "the event lacks a large value: set REPLICA IDENTITY FULL on the table";
        return refuse("unavailable_value", text);
    }
    Ok(BulkAction::index(document)
        .in_index(format!("cdc-{}", change.source.table.to_lowercase()))
        .id(id(row)?)
        .version(change.source.lsn))
}

fn id(row: &RawValue) -> Result<String, BoxError> {
    match serde_json::from_str::<Row>(row.get()).map(|row| row.id.get()) {
        Ok(text) if text.starts_with('"') => Ok(parse_json(text.as_bytes())?),
        Ok(number) if number.parse::<f64>().is_ok() => Ok(number.to_owned()),
        _ => refuse("id", "the row has no `id` that is a string or a number"),
    }
}

fn refuse<T>(kind: &'static str, text: &str) -> Result<T, BoxError> {
    Err(Poison::new(text).kind(kind).into())
}
