//! A message as a line of the `records` format.

use std::collections::BTreeMap;

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use chrono::SecondsFormat;
use prost::Message;
use serde::{Serialize, Serializer};
use udsink_core::{BoxError, Datum};
use udsink_proto::metadata::Metadata;

#[derive(Serialize)]
struct Line<'a> {
    version: u32,
    id: &'a str,
    keys: Vec<&'a str>,
    value_base64: Base64<'a>,
    headers: BTreeMap<&'a str, &'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event_time: Option<String>,
    user_metadata: BTreeMap<&'a str, BTreeMap<&'a str, MetadataValue<'a>>>,
    error_kind: Option<&'a str>,
    error: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum MetadataValue<'a> {
    Text(&'a str),
    Bytes { base64: Base64<'a> },
}

struct Base64<'a>(&'a [u8]);

/// One field of a request. `UserMetadata` searches for each value, which is quadratic for all.
#[derive(Message)]
struct RequestMetadata {
    #[prost(message, required, tag = "7")]
    metadata: Metadata,
}

pub(super) fn encode(datum: &Datum) -> Result<Vec<u8>, BoxError> {
    let metadata = RequestMetadata::decode(datum.encoded())?.metadata;
    let groups = metadata.user_metadata.iter().map(|(name, group)| {
        let values = group.key_value.iter();
        let values = values.map(|(key, value)| (key.as_str(), MetadataValue::new(value)));
        (name.as_str(), values.collect())
    });
    let line = Line {
        version: 2,
        id: datum.id(),
        keys: datum.keys().collect(),
        value_base64: Base64(datum.value()),
        headers: datum.headers().collect(),
        // A year that RFC 3339 cannot hold gets a sign, as in ISO 8601.
        event_time: datum
            .event_time()
            .map(|time| time.to_rfc3339_opts(SecondsFormat::Nanos, true)),
        user_metadata: groups.collect(),
        error_kind: datum.fallback_kind(),
        error: datum.fallback_reason(),
    };
    Ok(serde_json::to_vec(&line)?)
}

impl<'a> MetadataValue<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        let base64 = Base64(bytes);
        str::from_utf8(bytes).map_or(Self::Bytes { base64 }, Self::Text)
    }
}

impl Serialize for Base64<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Base64Display::new(self.0, &STANDARD))
    }
}
