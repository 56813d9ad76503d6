//! One line of `kcat -J`, and the message that Numaflow's Kafka source makes of it.

use std::{borrow::Cow, collections::HashMap, fmt};

use serde::de::Visitor;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use udsink_proto::sink::v1::sink_request::Request;

use super::json::{compact, object, parse, text};
use super::{error::Cause, time, values::Value};

const TOPIC_HEADER: &str = "X-NF-Kafka-TopicName";

/// Other fields are passed over, since each version of kcat adds some.
#[derive(Deserialize)]
struct Envelope<'a> {
    topic: Option<String>,
    partition: Option<i64>,
    offset: Option<i64>,
    #[serde(borrow)]
    ts: Option<&'a RawValue>,
    headers: Option<&'a RawValue>,
    key: Option<&'a RawValue>,
    payload: Option<&'a RawValue>,
    key_error: Option<String>,
    payload_error: Option<String>,
}

pub(super) fn is_envelope(object: &Value) -> bool {
    ["topic", "partition", "offset", "payload"]
        .iter()
        .all(|name| object.has(name))
}

pub(super) fn read(line: &Value) -> Result<Request, Cause> {
    if !line.has("payload") {
        return Err(Cause::record(
            "there is no `payload`, so this is not the output of `kcat -J`. \
             To send each object whole, use `--format json`",
        ));
    }
    // kcat prints bytes as they are. The engine makes text of keys and headers in this way.
    let lossy = String::from_utf8_lossy(&line.text);
    let envelope: Envelope = serde_json::from_str(&lossy).map_err(not_kcat)?;
    if let Some(error) = envelope.payload_error {
        return Err(Cause::record(format!(
            "kcat could not decode the payload ({error}): run it without `-s`"
        )));
    }
    if let Some(error) = envelope.key_error {
        return Err(Cause::record(format!(
            "kcat could not decode the key ({error}): to decode only payloads, run it with \
             `-s value=avro`"
        )));
    }

    let value = match envelope.payload {
        None => Vec::new(),
        // The bytes that are not UTF-8 may be in the key or a header, beside a decoded payload.
        Some(json) if json.get().starts_with('"') && matches!(lossy, Cow::Owned(_)) => {
            serde_json::from_slice::<Binary>(&line.text)
                .map_err(not_kcat)?
                .payload
        }
        Some(json) => content("payload", json)?.into(),
    };
    let mut headers = envelope
        .headers
        .map_or(Some(HashMap::new()), headers)
        .ok_or_else(|| {
            Cause::record("`headers` must be an array of names and values, or an object")
        })?;
    let id = match (&envelope.topic, envelope.partition, envelope.offset) {
        (Some(topic), Some(partition), Some(offset)) => {
            format!("input-{topic}:{partition}:{offset}-{partition}-0")
        }
        _ => String::new(),
    };
    headers.extend(envelope.topic.map(|topic| (TOPIC_HEADER.to_owned(), topic)));
    let key = envelope.key.map(|json| content("key", json)).transpose()?;
    Ok(Request {
        id,
        keys: key.into_iter().collect(),
        value,
        headers,
        event_time: time::read_kafka("ts", envelope.ts)?,
        ..Request::default()
    })
}

fn not_kcat(error: serde_json::Error) -> Cause {
    let text = error.to_string();
    let (what, _) = text.rsplit_once(" at line ").unwrap_or((&text, ""));
    Cause::record(format!("this is not the output of `kcat -J`: {what}"))
}

/// A string's text, or the JSON that `kcat -s` or `jq` has decoded.
fn content(name: &str, json: &RawValue) -> Result<String, Cause> {
    let content = if json.get().starts_with('"') {
        parse(json)
    } else {
        String::from_utf8(compact(json.get())).ok()
    };
    content.ok_or_else(|| {
        Cause::record(format!(
            "`{name}` has half of a surrogate pair in a \\u escape"
        ))
    })
}

/// As in the engine, a null is empty, and the last of a name's values counts.
fn headers(json: &RawValue) -> Option<HashMap<String, String>> {
    let value = |json: &RawValue| match json.get() {
        "null" => Some(String::new()),
        _ => text(json),
    };
    match parse::<Vec<&RawValue>>(json) {
        Some(flat) => flat
            .chunks(2)
            .map(|pair| Some((text(pair[0])?, value(pair.get(1)?)?)))
            .collect(),
        None => object(json, |json| match parse::<Vec<&RawValue>>(json) {
            Some(values) => value(values.last()?),
            None => value(json),
        }),
    }
}

/// A line whose payload need not be UTF-8.
#[derive(Deserialize)]
struct Binary {
    #[serde(deserialize_with = "bytes")]
    payload: Vec<u8>,
}

fn bytes<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<u8>, D::Error> {
    struct Bytes;
    impl Visitor<'_> for Bytes {
        type Value = Vec<u8>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string as the payload")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.to_vec())
        }
    }
    json.deserialize_bytes(Bytes)
}
