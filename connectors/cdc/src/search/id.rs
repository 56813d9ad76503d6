//! A document's id. It is made of values as the event has them, so no decoding can change it.

use udsink_core::Poison;
use udsink_core::convert::parse_json;

use crate::Change;

/// A schema registry's format starts with a zero and the four bytes of a schema's id.
const AVRO_START: char = '\0';

pub(super) fn of(change: &Change) -> Result<String, Poison> {
    if let Some(key) = change.key() {
        let values: Vec<&str> = key.fields().map(|field| field.json()).collect();
        return match values[..] {
            [only] => plain(only),
            _ => Ok(format!("[{}]", values.join(","))),
        };
    }
    let Some(id) = change.field("id") else {
        return Err(unknown_key("the row has no `id`"));
    };
    let key = change.datum.keys().next().unwrap_or_default();
    let has_other_columns = if key.starts_with(AVRO_START) {
        !is_avro_of(key, id.json())
    } else {
        // Kafka Connect's `StringConverter` writes `Struct{shop=2,id=7}`.
        key.starts_with("Struct{") && key != format!("Struct{{id={}}}", plain(id.json())?)
    };
    if has_other_columns {
        return Err(unknown_key("the key is not the row's `id` alone"));
    }
    plain(id.json())
}

fn plain(json: &str) -> Result<String, Poison> {
    match json {
        "null" => Err(Poison::new("the row's key is null").kind("id")),
        _ if json.starts_with('"') => parse_json(json.as_bytes()),
        _ => Ok(json.to_owned()),
    }
}

fn unknown_key(cause: &str) -> Poison {
    let text = format!(
        "{cause}, and the message has no key in JSON: give the table a primary key, and set \
         `key.converter=org.apache.kafka.connect.json.JsonConverter` in Debezium"
    );
    Poison::new(text).kind("id")
}

/// Whether an Avro key holds this value and nothing else.
///
/// Numaflow replaces a key's bytes that are not UTF-8, so the key cannot be decoded. But the value
/// can be encoded and damaged in the same way.
fn is_avro_of(key: &str, json: &str) -> bool {
    let encoded = if let Ok(number) = json.parse() {
        avro_long(number)
    } else if let Ok(text) = parse_json::<String>(json.as_bytes()) {
        [avro_long(text.len() as i64), text.into_bytes()].concat()
    } else {
        return false;
    };
    let header = key.strip_suffix(&*String::from_utf8_lossy(&encoded));
    // Two bytes of a large schema id may have become one character.
    header.is_some_and(|header| (4..=5).contains(&header.chars().count()))
}

fn avro_long(number: i64) -> Vec<u8> {
    let mut rest = ((number << 1) ^ (number >> 63)) as u64;
    let mut bytes = Vec::new();
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    bytes.push(rest as u8);
    bytes
}
