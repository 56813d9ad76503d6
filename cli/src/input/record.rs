//! One record, and the message that it describes.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde::Deserialize;
use serde_json::value::RawValue;
use udsink_proto::metadata::{KeyValueGroup, Metadata};
use udsink_proto::sink::v1::sink_request::Request;

use super::json::{compact, even_null, object, parse, text};
use super::{error::Cause, kcat, time, values::Value};

type Json<'a> = &'a RawValue;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// The newest version of the format. A dead letter names its own, and other records need not.
const VERSION: u64 = 2;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Record<'a> {
    #[serde(borrow, default, deserialize_with = "even_null")]
    value: Option<Json<'a>>,
    value_base64: Option<Json<'a>>,
    id: Option<Json<'a>>,
    keys: Option<Json<'a>>,
    headers: Option<Json<'a>>,
    event_time: Option<Json<'a>>,
    watermark: Option<Json<'a>>,
    user_metadata: Option<Json<'a>>,
    system_metadata: Option<Json<'a>>,
    version: Option<Json<'a>>,
    /// Why it became a dead letter. Neither is sent.
    error: Option<Json<'a>>,
    error_kind: Option<Json<'a>>,
}

pub(super) fn read(object: &Value) -> Result<Request, Cause> {
    let send_whole = if object.in_array {
        "To send each object whole, use `--format json-array`"
    } else {
        "To send each object whole, use `--format json`"
    };
    if kcat::is_envelope(object) {
        return Err(Cause::record(
            "this is the output of `kcat -J`: use `--format kcat`",
        ));
    }
    // First, because a later version may have other fields.
    if object.has("version") {
        check_version(object, send_whole)?;
    }
    match object.parse::<Record>() {
        Ok(record) if record.value.is_none() && record.value_base64.is_none() => {
            Err(Cause::record(format!(
                "a record needs `value` or `value_base64`. {send_whole}"
            )))
        }
        Ok(record) => record.into_request(),
        Err(Cause::Record(text)) if text.starts_with("unknown field") => {
            Err(Cause::record(format!("{text}. {send_whole}")))
        }
        Err(cause) => Err(cause),
    }
}

fn check_version(object: &Value, send_whole: &str) -> Result<(), Cause> {
    #[derive(Deserialize)]
    struct Versioned<'a> {
        #[serde(borrow)]
        version: Option<Json<'a>>,
    }
    let Some(version) = object.parse::<Versioned>()?.version else {
        return Ok(());
    };
    let number = text(version).and_then(|digits| digits.parse::<f64>().ok());
    Err(Cause::record(match number {
        Some(number) if (1..=VERSION).any(|known| known as f64 == number) => return Ok(()),
        Some(number) if number > VERSION as f64 => format!(
            "the record has `version` {:.20}, and this udsink reads up to version {VERSION}: \
             if it is a dead letter, upgrade udsink. {send_whole}",
            version.get()
        ),
        _ => format!("`version` must be from 1 to {VERSION}. {send_whole}"),
    }))
}

impl Record<'_> {
    fn into_request(self) -> Result<Request, Cause> {
        // A dead letter has whatever id its message had.
        let id = |json: Json| text(json).filter(|id| !id.is_empty() || self.version.is_some());
        let headers = |json: Json| object(json, text);
        let groups = |name, json| {
            let shape = r#"groups of strings, such as {"audit": {"user": "ann", "token": {"base64": "/wA="}}}"#;
            field(name, json, |json| object(json, group), shape)
        };
        field("error", self.error, text, "a string")?;
        field("error_kind", self.error_kind, text, "a string")?;
        Ok(Request {
            value: value(self.value, self.value_base64)?,
            id: field("id", self.id, id, "a string that is not empty")?,
            keys: field("keys", self.keys, keys, "an array of strings")?,
            headers: field("headers", self.headers, headers, "an object of strings")?,
            event_time: time::read("event_time", self.event_time)?,
            watermark: time::read("watermark", self.watermark)?,
            metadata: Some(Metadata {
                user_metadata: groups("user_metadata", self.user_metadata)?,
                sys_metadata: groups("system_metadata", self.system_metadata)?,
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
    json.map_or(Some(T::default()), read)
        .ok_or_else(|| Cause::record(format!("`{name}` must be {shape}")))
}

fn value(plain: Option<Json>, encoded: Option<Json>) -> Result<Vec<u8>, Cause> {
    // Tables export the column that is not in use as null.
    let plain = plain.filter(|plain| encoded.is_none() || plain.get() != "null");
    match (plain, encoded) {
        (Some(json), None) if json.get().starts_with('"') => parse::<String>(json)
            .map(Vec::from)
            .ok_or_else(|| Cause::record("`value` has half of a surrogate pair in a \\u escape")),
        (Some(json), None) => Ok(compact(json.get())),
        (None, Some(json)) => {
            let digits =
                parse(json).ok_or_else(|| Cause::record("`value_base64` must be a string"))?;
            decode(digits)
                .map_err(|error| Cause::record(format!("`value_base64` is not base64: {error}")))
        }
        _ => Err(Cause::record(
            "a record has `value` or `value_base64`, not both",
        )),
    }
}

fn decode(mut digits: String) -> Result<Vec<u8>, base64::DecodeError> {
    // The `base64` command wraps its output.
    digits.retain(|digit| !digit.is_ascii_whitespace());
    BASE64.decode(digits)
}

fn keys(json: &RawValue) -> Option<Vec<String>> {
    let keys = parse(json).unwrap_or_else(|| vec![json]);
    keys.into_iter().map(text).collect()
}

fn group(json: &RawValue) -> Option<KeyValueGroup> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Encoded {
        base64: String,
    }
    let key_value = object(json, |json| {
        if json.get().starts_with('{') {
            decode(parse::<Encoded>(json)?.base64).ok()
        } else {
            text(json).map(Vec::from)
        }
    })?;
    Some(KeyValueGroup { key_value })
}
