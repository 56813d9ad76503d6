//! Debezium's stand-ins for a large value that an update did not change.
//!
//! PostgreSQL leaves such a value out of its log. The stand-in has to fit the column's schema, so it
//! has a form for each type.

use std::collections::HashMap;

use serde_json::value::RawValue;

use crate::schema::Encoding;
use crate::{ColumnType, Value, time};

const TEXT: &str = "__debezium_unavailable_value";
const QUOTED: &str = r#""__debezium_unavailable_value""#;
const BASE64: &str = r#""X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==""#;
/// The UUID of version 3 for `TEXT`.
const UUID: &str = r#""b68a35a7-17ad-35b3-af2a-ae46edb4545a""#;
/// An `hstore` that is sent as the text of a JSON object.
const HSTORE: &str = r#""{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}""#;
/// No form is this long, even with white space in it.
const MAX_LEN: usize = 2048;

pub(crate) fn matches(json: &str, encoding: Option<&Encoding>, column: ColumnType) -> bool {
    if !(QUOTED.len()..MAX_LEN).contains(&json.len()) {
        return false;
    }
    match json {
        QUOTED | HSTORE => true,
        BASE64 => encoding != Some(&Encoding::Plain) || column == ColumnType::Bytes,
        _ if json.starts_with('[') => is_array(json),
        _ if json.starts_with('{') => is_map(json),
        _ => false,
    }
}

fn is_array(json: &str) -> bool {
    let elements: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
    if let [only] = elements[..] {
        return matches!(only.get(), QUOTED | BASE64 | UUID);
    }
    let mut pairs = elements.iter().zip(TEXT.bytes());
    elements.len() == TEXT.len() && pairs.all(|(element, byte)| stands_for(element.get(), byte))
}

/// An array of integers or dates has an element for each byte. The Avro stage spells a date out.
fn stands_for(json: &str, byte: u8) -> bool {
    let date = Value::Date(json.trim_matches('"').into());
    json.parse() == Ok(byte) || time::date(byte.into()).is_ok_and(|day| day == date)
}

fn is_map(json: &str) -> bool {
    let map: HashMap<&str, &str> = serde_json::from_str(json).unwrap_or_default();
    map.len() == 1 && map.get(TEXT) == Some(&TEXT)
}
