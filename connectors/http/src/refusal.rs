//! The signs that a server has not stored the messages, although it answered 2xx.

use std::collections::HashMap;
use std::fmt;

use http::StatusCode;
use serde_json::value::RawValue;

/// Says whether the JSON text of a field's value reports a refusal.
type Test = fn(&str) -> bool;

/// The fields in which well-known APIs report a refusal. Each one more would divert stored messages
/// whose server repeats them in its reply, so other APIs are for `classify`.
const FIELDS: [(&str, Test); 8] = [
    ("ok", |json| json == "false"),
    ("success", |json| json == "false"),
    ("status", |json| json.eq_ignore_ascii_case(r#""error""#)),
    ("error", is_set),
    ("errors", is_set),
    // Amazon Kinesis.
    ("FailedRecordCount", is_set),
    // BigQuery.
    ("insertErrors", is_set),
    // OTLP, where it may also hold only a warning.
    ("partialSuccess", has_rejected_records),
];

type Object<'a> = HashMap<String, &'a RawValue>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sign {
    WebPage,
    MultiStatus,
    Field(&'static str),
}

impl Sign {
    pub(crate) fn find(status: StatusCode, body: &[u8]) -> Option<Self> {
        if !status.is_success() || status == StatusCode::CREATED {
            None
        } else if is_web_page(body) {
            Some(Self::WebPage)
        } else if status == StatusCode::MULTI_STATUS {
            Some(Self::MultiStatus)
        } else if may_be_json(body) {
            refusing_field(&String::from_utf8_lossy(without_bom(body))).map(Self::Field)
        } else {
            None
        }
    }
}

impl fmt::Display for Sign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WebPage => f.write_str("its body is a web page, such as a sign-in page"),
            Self::MultiStatus => f.write_str("that may refuse some of the messages"),
            Self::Field(name) => write!(f, "its field \"{name}\" seems to refuse messages"),
        }
    }
}

/// Looks in an object, in the objects of an array, and in each of JSON Lines.
fn refusing_field(body: &str) -> Option<&'static str> {
    let values = serde_json::Deserializer::from_str(body).into_iter::<&RawValue>();
    values.map_while(Result::ok).find_map(|value| {
        match serde_json::from_str::<Vec<&RawValue>>(value.get()) {
            Ok(results) => results.into_iter().find_map(refusing_field_of),
            Err(_not_an_array) => refusing_field_of(value),
        }
    })
}

fn refusing_field_of(result: &RawValue) -> Option<&'static str> {
    let object: Object = serde_json::from_str(result.get()).ok()?;
    FIELDS.into_iter().find_map(|(name, refuses)| {
        let value = object.get(name)?;
        refuses(value.get()).then_some(name)
    })
}

fn is_set(json: &str) -> bool {
    let content = json.trim_matches(['[', ']', '{', '}', '"']);
    !matches!(content.trim(), "" | "null" | "false" | "0")
}

/// The count is named after the signal, as in `rejectedSpans`.
fn has_rejected_records(json: &str) -> bool {
    let object: Object = serde_json::from_str(json).unwrap_or_default();
    let mut fields = object.iter();
    fields.any(|(name, count)| name.starts_with("rejected") && is_set(count.get()))
}

/// Whether a body that starts like this could be a JSON object or array.
pub(crate) fn may_be_json(start: &[u8]) -> bool {
    let start = without_bom(start).trim_ascii_start();
    matches!(start, [] | [b'{' | b'[', ..])
}

fn is_web_page(body: &[u8]) -> bool {
    let mut rest = without_bom(body).trim_ascii_start();
    while let Some(next) = skip(rest, b"<!--", b"-->").or_else(|| skip(rest, b"<?xml", b"?>")) {
        rest = next.trim_ascii_start();
    }
    let starts_with = |tag: &[u8]| {
        let start = rest.get(..tag.len());
        start.is_some_and(|start| start.eq_ignore_ascii_case(tag))
    };
    starts_with(b"<!doctype html") || starts_with(b"<html")
}

/// What follows `close`, if the text starts with `open`.
fn skip<'a>(text: &'a [u8], open: &[u8], close: &[u8]) -> Option<&'a [u8]> {
    let text = text.strip_prefix(open)?;
    let end = text.windows(close.len()).position(|part| part == close)?;
    Some(&text[end + close.len()..])
}

pub(crate) fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}
