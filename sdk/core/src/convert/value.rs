//! The converters that need no feature.

use std::fmt::Display;
use std::str::FromStr;

use ::bytes::Bytes;
use serde::de::{Deserialize, DeserializeOwned};

use crate::{Datum, Poison};

/// What .NET and PowerShell put before UTF-8.
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The value as it is, without a copy, as a `convert::Bytes`. It never fails.
///
/// It shares a buffer with other messages of its batch, and keeps all of that in memory. So copy a
/// value that you keep for long.
#[inline]
pub fn bytes(datum: &Datum) -> Result<Bytes, Poison> {
    Ok(datum.shared_value())
}

/// The value as UTF-8 text, with nothing trimmed.
pub fn utf8(datum: &Datum) -> Result<String, Poison> {
    text(datum).map(str::to_owned)
}

/// The value as JSON of any serde type, after any UTF-8 byte-order mark.
///
/// A `serde_json::Value` takes any JSON, but may need dozens of times the message's size in memory,
/// and rounds a number that 64 bits cannot hold. A struct of your own avoids both, since it can have
/// fields such as `u128`.
pub fn json<T: DeserializeOwned>(datum: &Datum) -> Result<T, Poison> {
    parse_json(datum.value())
}

/// Reads any bytes as [`json`] reads a value. The result may borrow from them.
///
/// ```
/// assert_eq!(udsink::convert::parse_json::<&str>(b"\xEF\xBB\xBF\"tea\"").unwrap(), "tea");
/// ```
pub fn parse_json<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Poison> {
    let json = json
        .strip_prefix(BYTE_ORDER_MARK.as_bytes())
        .unwrap_or(json);
    serde_json::from_slice(json).map_err(|error| not_json(json, error))
}

/// The value as a decimal integer, with any white space around it.
pub fn i64(datum: &Datum) -> Result<i64, Poison> {
    parse(datum, "a 64-bit integer")
}

/// The value as a finite decimal number, with any white space around it.
pub fn f64(datum: &Datum) -> Result<f64, Poison> {
    let number: f64 = parse(datum, "a number")?;
    if !number.is_finite() {
        return Err(not("a finite number", number).kind("invalid_number"));
    }
    Ok(number)
}

fn text(datum: &Datum) -> Result<&str, Poison> {
    str::from_utf8(datum.value()).map_err(|error| not("UTF-8", error).kind("invalid_utf8"))
}

fn parse<T: FromStr<Err: Display>>(datum: &Datum, what: &str) -> Result<T, Poison> {
    let digits = text(datum)?.trim_start_matches(BYTE_ORDER_MARK).trim();
    digits
        .parse()
        .map_err(|error| not(what, error).kind("invalid_number"))
}

fn not_json(json: &[u8], error: serde_json::Error) -> Poison {
    let what = "the expected JSON";
    if let [0, a, b, c, d, ..] = *json {
        let id = u32::from_be_bytes([a, b, c, d]);
        let cause = format!(
            "it looks like a schema registry's format, with the schema id {id}. Decode it first, \
             with the stage `udsink::stages::Avro`"
        );
        not(what, cause).kind("schema_registry")
    } else if error.is_data() {
        not(what, error).kind("unexpected_json")
    } else if error.is_syntax() && str::from_utf8(json).is_err() {
        // The parser's own text would only say which character it expected.
        not(what, format_args!("it is not UTF-8 ({error})")).kind("invalid_utf8")
    } else {
        not(what, error).kind("invalid_json")
    }
}

fn not(what: &str, cause: impl Display) -> Poison {
    Poison::new(format!("the value is not {what}: {cause}"))
}
