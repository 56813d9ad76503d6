//! Turns a value's JSON into a [`Value`].

use std::borrow::Cow;

use serde_json::value::RawValue;

use crate::fault::{Fault, SEND_SCHEMAS};
use crate::schema::Encoding;
use crate::text::{Text, base64};
use crate::time::{self, Unit};
use crate::{ColumnType, Value, decimal};

/// The longest `bit(n)` that is decoded. Debezium gives `varbit` a far greater length.
const MAX_BITS: usize = 1 << 16;

/// `json` is one valid JSON value, with no white space around it.
pub(crate) fn value<'a>(
    json: &'a str,
    encoding: Option<&Encoding>,
    column: ColumnType,
) -> Result<Value<'a>, Fault> {
    match json.as_bytes().first() {
        Some(b'n') => Ok(Value::Null),
        Some(b't') => Ok(Value::Bool(true)),
        Some(b'f') => Ok(Value::Bool(false)),
        Some(b'"') => match serde_json::from_str(json) {
            Ok(Text(text)) => string(text, encoding, column),
            Err(_) => Err(Fault::Invalid("valid Unicode")),
        },
        Some(b'[') => array(json, encoding, column),
        Some(b'{') => object(json, encoding, column),
        _ => number(json, encoding, column),
    }
}

fn array<'a>(
    json: &'a str,
    encoding: Option<&Encoding>,
    column: ColumnType,
) -> Result<Value<'a>, Fault> {
    let encoding = match encoding {
        Some(Encoding::Array(element)) => Some(&**element),
        _ => None,
    };
    let not_flat = || Fault::Invalid("an array of one dimension");
    let elements: Vec<&RawValue> = serde_json::from_str(json).map_err(|_| not_flat())?;
    let mut values = Vec::with_capacity(elements.len());
    for element in elements {
        // Debezium sends no nested arrays, and refusing them bounds the recursion.
        if element.get().starts_with('[') {
            return Err(not_flat());
        }
        values.push(value(element.get(), encoding, column)?);
    }
    Ok(Value::Array(values))
}

fn object<'a>(
    json: &'a str,
    encoding: Option<&Encoding>,
    column: ColumnType,
) -> Result<Value<'a>, Fault> {
    match (encoding, column) {
        (Some(Encoding::VariableDecimal), _) | (None, ColumnType::Number) => {
            Ok(Value::Number(decimal::with_own_scale(json)?.into()))
        }
        (Some(Encoding::StructuredTime), _)
        | (None, ColumnType::Date | ColumnType::Time { .. } | ColumnType::Timestamp { .. }) => {
            let setting = "`time.precision.mode=adaptive`";
            Err(Fault::Ambiguous("is a structured time", setting))
        }
        _ => Ok(Value::Object(json)),
    }
}

fn number<'a>(
    json: &'a str,
    encoding: Option<&Encoding>,
    column: ColumnType,
) -> Result<Value<'a>, Fault> {
    let integer = || json.parse().map_err(|_| Fault::Invalid("an integer"));
    match (encoding, column) {
        (Some(Encoding::Date), _) | (None, ColumnType::Date) => time::date(integer()?),
        (Some(Encoding::Time(unit)), _) => time::time(integer()?, *unit),
        (None, ColumnType::Time { precision }) => time::time(integer()?, Unit::of(precision)?),
        (Some(Encoding::Timestamp(unit)), _) => time::timestamp(integer()?, *unit),
        (None, ColumnType::Timestamp { precision }) => time::bare_timestamp(integer()?, precision),
        (Some(Encoding::Microseconds) | None, ColumnType::Interval) => time::interval(integer()?),
        _ => Ok(Value::Number(json.into())),
    }
}

fn string<'a>(
    text: Cow<'a, str>,
    encoding: Option<&Encoding>,
    column: ColumnType,
) -> Result<Value<'a>, Fault> {
    match (encoding, column) {
        (Some(Encoding::Decimal { scale }), _) => {
            Ok(Value::Number(decimal::text(&text, *scale)?.into()))
        }
        (Some(Encoding::Bytes), _) => Ok(Value::Bytes(base64(&text)?)),
        (Some(Encoding::Bits { length }), ColumnType::Bits { .. }) => bits(&text, *length),
        (Some(Encoding::Bits { .. }), _) => Ok(Value::Bytes(base64(&text)?)),
        (Some(Encoding::Date), _) | (None, ColumnType::Date) => Ok(Value::Date(text)),
        (Some(Encoding::Time(_)), _) | (None, ColumnType::Time { .. }) => Ok(Value::Time(text)),
        (Some(Encoding::Timestamp(_)), _) | (None, ColumnType::Timestamp { .. }) => {
            Ok(Value::Timestamp(text))
        }
        (Some(Encoding::Json), _) | (None, ColumnType::Json) => Ok(Value::Json(text)),
        (Some(Encoding::Float), _) | (_, ColumnType::Number) => {
            decimal::from_string(text, encoding.is_some())
        }
        (_, ColumnType::Interval) => Ok(Value::Interval(text)),
        (_, ColumnType::Bytes) => bytes(text),
        (None, ColumnType::Bits { length }) => match length {
            Some(length) => bits(&text, length),
            None => Err(Fault::Ambiguous("lacks its length", SEND_SCHEMAS)),
        },
        _ => Ok(Value::Text(text)),
    }
}

/// Bytes are base64, unless `binary.handling.mode` is `hex`. Few base64 texts of some length look
/// like hexadecimal, so that mode is noticed. The Avro stage writes those few with an escape, which
/// Debezium never does, and a text that had one is not borrowed.
fn bytes(text: Cow<'_, str>) -> Result<Value<'static>, Fault> {
    let is_hex_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    let looks_like_hex =
        matches!(text, Cow::Borrowed(_)) && text.len() >= 8 && text.bytes().all(is_hex_digit);
    match base64(&text) {
        Ok(bytes) if !looks_like_hex => Ok(Value::Bytes(bytes)),
        _ => Err(Fault::Ambiguous(
            "may be hexadecimal, or another form than base64",
            "`binary.handling.mode=bytes` and `value.converter.schemas.enable=true`",
        )),
    }
}

/// The last bit comes first, and zeros at the other end are left out.
fn bits(text: &str, length: usize) -> Result<Value<'static>, Fault> {
    let bytes = base64(text)?;
    if length > MAX_BITS || bytes.len() > length.div_ceil(8) {
        return Err(Fault::Invalid("a string of bits with a fixed length"));
    }
    let digit = |index: usize| {
        let byte = bytes.get(index / 8).copied().unwrap_or(0);
        char::from(b'0' + ((byte >> (index % 8)) & 1))
    };
    Ok(Value::Text((0..length).rev().map(digit).collect()))
}
