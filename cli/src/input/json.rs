//! Reads JSON as it was written, so that numbers keep every digit and keys their order.

use std::collections::HashMap;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// For a field in which `null` is not the same as no value.
pub(super) fn even_null<'de, D: Deserializer<'de>>(
    json: D,
) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(json).map(Some)
}

/// Drops the spaces between tokens, so that a file's layout does not reach the sink.
pub(super) fn compact(json: &str) -> Vec<u8> {
    let mut in_string = false;
    let mut escaped = false;
    let mut bytes = Vec::from(json);
    bytes.retain(|&byte| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        in_string || !byte.is_ascii_whitespace()
    });
    bytes
}

pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Option<T> {
    serde_json::from_str(json.get()).ok()
}

/// A string, or a number or boolean as it was written.
pub(super) fn text(json: &RawValue) -> Option<String> {
    match json.get().as_bytes() {
        [b'"', ..] => parse(json),
        [b'[' | b'{' | b'n', ..] => None,
        _ => Some(json.get().to_owned()),
    }
}

pub(super) fn object<T>(
    json: &RawValue,
    read: impl Fn(&RawValue) -> Option<T>,
) -> Option<HashMap<String, T>> {
    let members: HashMap<String, &RawValue> = parse(json)?;
    members
        .into_iter()
        .map(|(name, json)| Some((name, read(json)?)))
        .collect()
}
