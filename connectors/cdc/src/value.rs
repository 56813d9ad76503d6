//! A decoded value, and what a destination can say about its column.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::ser::{Error, Serialize, Serializer};
use serde_json::value::RawValue;

/// A column's value, from [`Field::value`](crate::Field::value).
///
/// Dates and times are ISO 8601 text, or `infinity` or `-infinity`. With serde_json, a value is
/// written as the JSON that a reader would expect: a number keeps every digit, and bytes are base64.
/// A [`Json`](Self::Json) is written as a string.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// SQL's `NULL`.
    Null,
    /// A large value that an update did not change, and that the event therefore lacks. Keep the
    /// one that is stored. It cannot be serialised.
    Unchanged,
    /// A boolean.
    Bool(bool),
    /// A number of any type, with every digit. It may be `NaN`, `Infinity` or `-Infinity`.
    Number(Cow<'a, str>),
    /// A text, or the text form of a type such as `uuid`, `inet`, `bit` or an enum.
    Text(Cow<'a, str>),
    /// A `bytea`.
    Bytes(Vec<u8>),
    /// A date, such as `1990-02-28`.
    Date(Cow<'a, str>),
    /// A time of day, such as `02:30:00.000001`. That of a `timetz` ends in `Z`.
    Time(Cow<'a, str>),
    /// A date and a time, such as `2026-10-25T02:30:00`. That of a `timestamptz` ends in `Z`.
    Timestamp(Cow<'a, str>),
    /// An interval, such as `P1DT90.500000S`.
    Interval(Cow<'a, str>),
    /// The text of a `json` or a `jsonb`, or an `hstore` as a JSON object.
    Json(Cow<'a, str>),
    /// An array.
    Array(Vec<Value<'a>>),
    /// The JSON of a map, or of a structure that is not decoded, such as a geometry.
    Object(&'a str),
}

/// What the destination knows of a column. For an array, it is the type of the elements.
///
/// An event with no schema needs it: there, `7363` may be a number or a date.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ColumnType {
    /// Nothing is known, or the type is none of the others. With no schema, the JSON is taken as it is.
    #[default]
    Other,
    /// A number of any type.
    Number,
    /// Binary data.
    Bytes,
    /// A string of bits, of a fixed length.
    Bits {
        /// That length.
        length: Option<usize>,
    },
    /// A date.
    Date,
    /// A time of day.
    Time {
        /// The digits of a second that the source's column keeps, which decide Debezium's unit.
        precision: Option<u8>,
    },
    /// A date and a time.
    Timestamp {
        /// As for [`Time`](Self::Time).
        precision: Option<u8>,
    },
    /// A length of time, with months.
    Interval,
    /// JSON, or a map of strings.
    Json,
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Unchanged => Err(S::Error::custom("the event lacks an unchanged large value")),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Number(text) => json_or_string(text, serializer),
            Self::Object(json) => json_or_string(json, serializer),
            Self::Bytes(bytes) => serializer.serialize_str(&BASE64_STANDARD.encode(bytes)),
            Self::Array(values) => values.serialize(serializer),
            Self::Text(text)
            | Self::Date(text)
            | Self::Time(text)
            | Self::Timestamp(text)
            | Self::Interval(text)
            | Self::Json(text) => serializer.serialize_str(text),
        }
    }
}

/// JSON has no number for `NaN` or an infinity.
fn json_or_string<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    match serde_json::from_str::<&RawValue>(text) {
        Ok(json) => json.serialize(serializer),
        Err(_) => serializer.serialize_str(text),
    }
}
