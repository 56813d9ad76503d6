//! One record, and the message that it describes.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use udsink_proto::metadata::{KeyValueGroup, Metadata};
use udsink_proto::sink::v1::sink_request::Request;

use super::{error::Cause, time};

/// JSON as it was written, so that numbers keep every digit and keys their order.
type Json = Box<RawValue>;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Record {
    #[serde(default, deserialize_with = "even_null")]
    value: Option<Json>,
    value_base64: Option<Json>,
    id: Option<Json>,
    keys: Option<Json>,
    headers: Option<Json>,
    event_time: Option<Json>,
    watermark: Option<Json>,
    user_metadata: Option<Json>,
}

fn even_null<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(json).map(Some)
}

/// Whether `text` starts with a good record.
pub(super) fn is_record(text: &[u8]) -> bool {
    text.trim_ascii_start().starts_with(b"{")
        && Record::deserialize(&mut serde_json::Deserializer::from_slice(text))
            .is_ok_and(|record| record.into_request().is_ok())
}

impl Record {
    pub(super) fn into_request(self) -> Result<Request, Cause> {
        let id = |json: &RawValue| text(json).filter(|id| !id.is_empty());
        let headers = |json: &RawValue| object(json, text);
        let groups = |json: &RawValue| object(json, group);
        let groups_shape = r#"groups of strings, such as {"audit": {"user": "ann"}}"#;
        Ok(Request {
            value: value(self.value, self.value_base64)?,
            id: field("id", self.id, id, "a string that is not empty")?,
            keys: field("keys", self.keys, keys, "an array of strings")?,
            headers: field("headers", self.headers, headers, "an object of strings")?,
            event_time: time::read("event_time", self.event_time.as_deref())?,
            watermark: time::read("watermark", self.watermark.as_deref())?,
            metadata: Some(Metadata {
                user_metadata: field("user_metadata", self.user_metadata, groups, groups_shape)?,
                ..Metadata::default()
            }),
        })
    }
}

fn field<T: Default>(
    name: &str,
    json: Option<Json>,
    read: impl Fn(&RawValue) -> Option<T>,
    shape: &str,
) -> Result<T, Cause> {
    json.map_or(Some(T::default()), |json| read(&json))
        .ok_or_else(|| Cause::record(format!("`{name}` must be {shape}")))
}

fn value(plain: Option<Json>, encoded: Option<Json>) -> Result<Vec<u8>, Cause> {
    // Tables export the column that is not in use as null.
    let plain = plain.filter(|plain| encoded.is_none() || plain.get() != "null");
    match (plain, encoded) {
        (Some(json), None) if json.get().starts_with('"') => parse::<String>(&json)
            .map(Vec::from)
            .ok_or_else(|| Cause::record("`value` has half of a surrogate pair in a \\u escape")),
        (Some(json), None) => Ok(compact(json.get())),
        (None, Some(json)) => {
            let mut digits = parse::<String>(&json)
                .ok_or_else(|| Cause::record("`value_base64` must be a string"))?;
            // The `base64` command wraps its output.
            digits.retain(|digit| !digit.is_ascii_whitespace());
            (BASE64.decode(digits))
                .map_err(|error| Cause::record(format!("`value_base64` is not base64: {error}")))
        }
        (Some(_), Some(_)) => Err(Cause::record(
            "a record has `value` or `value_base64`, not both",
        )),
        (None, None) => Err(Cause::record("a record needs `value` or `value_base64`")),
    }
}

/// Drops the spaces between tokens, so that a file's layout does not reach the sink.
fn compact(json: &str) -> Vec<u8> {
    let (mut in_string, mut escaped) = (false, false);
    let mut bytes = Vec::from(json);
    bytes.retain(|&byte| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        in_string || !byte.is_ascii_whitespace()
    });
    bytes
}

fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Option<T> {
    serde_json::from_str(json.get()).ok()
}

/// A string, or a number or boolean as it was written.
fn text(json: &RawValue) -> Option<String> {
    match json.get().as_bytes() {
        [b'"', ..] => parse(json),
        [b'[' | b'{' | b'n', ..] => None,
        _ => Some(json.get().to_owned()),
    }
}

fn keys(json: &RawValue) -> Option<Vec<String>> {
    let keys = parse(json).unwrap_or_else(|| vec![json]);
    keys.into_iter().map(text).collect()
}

fn group(json: &RawValue) -> Option<KeyValueGroup> {
    let key_value = object(json, |json| text(json).map(Vec::from))?;
    Some(KeyValueGroup { key_value })
}

fn object<T>(json: &RawValue, read: impl Fn(&RawValue) -> Option<T>) -> Option<HashMap<String, T>> {
    let members: HashMap<String, &RawValue> = parse(json)?;
    (members.into_iter())
        .map(|(name, json)| Some((name, read(json)?)))
        .collect()
}
