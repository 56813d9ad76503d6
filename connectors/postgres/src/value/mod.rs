//! Turns a JSON value into the text that PostgreSQL reads as exactly that value.
//!
//! The server checks most of a value itself. What is checked here is what it would cut, round or
//! guess at without an error.

mod array;
mod number;
mod text;
mod time;

use std::borrow::Cow;

use tokio_postgres::{Error, Row};
use udsink_core::Poison;
use udsink_core::connector::truncate;

pub(crate) use self::text::unquote;
use crate::catalog::Column;

/// What PostgreSQL adds to the length or the scale in a type's modifier.
const MODIFIER_OFFSET: i32 = 4;

/// A column's type, seen through any domain.
#[derive(Debug)]
pub(crate) struct ValueType {
    /// For an array, its elements'.
    pub(crate) kind: Kind,
    /// For an array, what goes between the elements.
    pub(crate) delimiter: Option<char>,
    /// As the user wrote it.
    pub(crate) declared: String,
    /// What to cast a value to.
    pub(crate) sql: String,
    /// Whether equal values always have the same text, once they are encoded.
    pub(crate) has_one_spelling: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Integer,
    Numeric {
        scale: Option<i32>,
    },
    Real,
    Double,
    Money,
    Boolean,
    /// Also an enum.
    Text {
        max_chars: Option<usize>,
    },
    /// `name` and `"char"`.
    ShortText {
        max_bytes: usize,
    },
    Uuid,
    Bytes,
    Json,
    Hstore,
    Date,
    /// `digits` are those of a second's fraction.
    Timestamp {
        zone: Zone,
        digits: u32,
    },
    Time {
        has_zone: bool,
    },
    Interval,
    /// Its text form is all that is known of it. For `vector` or `geometry`, that can be JSON.
    Other {
        takes_json: bool,
    },
}

/// What a timestamp's column says of its zone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Zone {
    /// `timestamptz`.
    Stored,
    /// `timestamp`, where the session's zone is UTC.
    Utc,
    /// `timestamp`, where it is not.
    Unknown,
}

/// Why a column cannot hold a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Refusal {
    Value(&'static str),
    /// Every message is likely to have such a value, and the remedy is to change the table.
    Table {
        why: &'static str,
        kind: &'static str,
    },
}

impl From<&'static str> for Refusal {
    fn from(why: &'static str) -> Self {
        Self::Value(why)
    }
}

impl Column {
    /// The text for a value that is given as valid JSON, or `None` for `null`.
    pub(crate) fn encode<'a>(&self, json: &'a str) -> Result<Option<Cow<'a, str>>, Poison> {
        if json == "null" {
            return Ok(None);
        }
        let kind = self.value_type.kind;
        let text = match self.value_type.delimiter {
            Some(delimiter) => array::encode(kind, delimiter, json),
            None => kind.encode(json),
        };
        text.map(Some).map_err(|refusal| self.refuse(json, refusal))
    }

    /// Checks that a value, which [`encode`](Self::encode) has given, can serve as a row's version.
    pub(crate) fn check_version(&self, text: &str) -> Result<(), Poison> {
        let checked = match self.value_type.kind {
            Kind::Timestamp { digits, .. } => time::check_version(text, digits),
            Kind::Date => time::check_version(text, 0),
            Kind::Numeric { scale } => number::check_version(text, scale),
            Kind::Double => number::check_version(text, None),
            _ => Ok(()),
        };
        checked.map_err(|refusal| self.refuse(text, refusal))
    }

    fn refuse(&self, value: &str, refusal: Refusal) -> Poison {
        let poison = |why| {
            let name = &self.quoted;
            let declared = &self.value_type.declared;
            let value = truncate(value, 100);
            Poison::new(format!(
                "the column {name} ({declared}) cannot take {value}: {why}"
            ))
        };
        match refusal {
            Refusal::Value(why) => poison(why).kind("invalid_value"),
            Refusal::Table { why, kind } => poison(why).kind(kind).suspected(),
        }
    }
}

impl ValueType {
    /// Reads a row of `columns.sql`.
    pub(crate) fn new(row: &Row) -> Result<Self, Error> {
        let kind = Kind::new(row)?;
        let is_array: bool = row.try_get("is_array")?;
        let delimiter: &str = row.try_get("delimiter")?;
        // A cast to `varchar(5)` or `bit(5)` cuts a longer value short, where the column refuses it.
        let sql = match row.try_get("category")? {
            "S" | "V" => row.try_get("unlimited")?,
            _ => row.try_get("limited")?,
        };
        let has_one_spelling = match kind {
            Kind::Integer | Kind::Uuid | Kind::Date | Kind::Bytes => true,
            Kind::Timestamp { digits, .. } => digits == time::MAX_DIGITS,
            Kind::Text { .. } => {
                row.try_get("is_deterministic")? && !row.try_get::<_, bool>("is_extension")?
            }
            _ => false,
        };
        Ok(Self {
            kind,
            delimiter: delimiter.chars().next().filter(|_| is_array),
            declared: row.try_get("declared")?,
            sql,
            has_one_spelling: has_one_spelling && !is_array,
        })
    }

    /// SQL that gives the value of `text`, which is an expression for an encoded value.
    pub(crate) fn cast(&self, text: &str) -> String {
        let sql = &self.sql;
        match self.kind {
            // The text form of `money` depends on the locale, where a point may separate thousands.
            Kind::Money if self.delimiter.is_none() => format!(
                "CASE WHEN {text} ~ '^[-+.0-9eE]+$' THEN {text}::numeric::money ELSE {text}::money END"
            ),
            // A type such as `interval day` drops the smaller fields. The last cast always fails.
            Kind::Interval if sql.starts_with("interval ") && !sql.contains("second") => {
                let whole = match self.delimiter {
                    Some(_) => "interval[]",
                    None => "interval",
                };
                format!(
                    "CASE WHEN {text}::{sql} = {text}::{whole} THEN {text}::{sql} \
                    ELSE ('the column would cut ' || {text})::{sql} END"
                )
            }
            _ => format!("{text}::{sql}"),
        }
    }
}

impl Kind {
    fn new(row: &Row) -> Result<Self, Error> {
        let modifier: i32 = row.try_get("modifier")?;
        let limit = (modifier >= MODIFIER_OFFSET).then_some(modifier - MODIFIER_OFFSET);
        let timestamp = |zone| Self::Timestamp {
            zone,
            digits: modifier.try_into().unwrap_or(time::MAX_DIGITS),
        };
        let category: &str = row.try_get("category")?;
        Ok(match (category, row.try_get("type_name")?) {
            ("N", "int2" | "int4" | "int8" | "oid") => Self::Integer,
            ("N", "numeric") => Self::Numeric {
                // The scale is the lowest 11 bits, with a sign.
                scale: limit.map(|limit| ((limit & 0x7ff) ^ 0x400) - 0x400),
            },
            ("N", "float4") => Self::Real,
            ("N", "float8") => Self::Double,
            ("N", "money") => Self::Money,
            ("B", _) => Self::Boolean,
            ("S", "name") => Self::ShortText { max_bytes: 63 },
            ("S" | "Z", "char") => Self::ShortText { max_bytes: 1 },
            ("S" | "E", _) => Self::Text {
                max_chars: limit.and_then(|limit| limit.try_into().ok()),
            },
            ("U", "uuid") => Self::Uuid,
            ("U", "bytea") => Self::Bytes,
            ("U", "json" | "jsonb") => Self::Json,
            ("U", "hstore") => Self::Hstore,
            ("D", "date") => Self::Date,
            ("D", "timestamptz") => timestamp(Zone::Stored),
            ("D", "timestamp") if row.try_get("is_utc")? => timestamp(Zone::Utc),
            ("D", "timestamp") => timestamp(Zone::Unknown),
            ("D", "time") => Self::Time { has_zone: false },
            ("D", "timetz") => Self::Time { has_zone: true },
            ("T", "interval") => Self::Interval,
            _ => Self::Other {
                takes_json: row.try_get("is_extension")?,
            },
        })
    }

    /// Encodes one value that is not `null`.
    fn encode(self, json: &str) -> Result<Cow<'_, str>, Refusal> {
        let is_string = json.starts_with('"');
        match self {
            Self::Json => return Ok(json.into()),
            Self::Bytes if json.starts_with('[') => return text::byte_array(json),
            Self::Hstore if json.starts_with('{') => return text::hstore(json),
            _ => {}
        }
        if !is_string && !self.takes_more_than_strings() {
            return Err(self.wants_a_string().into());
        }
        let text = if is_string {
            unquote(json)?
        } else {
            json.into()
        };
        match self {
            Self::Integer => return number::integer(text),
            Self::Uuid => return text::uuid(text),
            Self::Bytes => return text::bytes(&text),
            Self::Date => return time::date(&text),
            Self::Timestamp { zone, .. } => return time::timestamp(&text, zone),
            Self::Numeric { scale } => number::check_numeric(&text, scale)?,
            Self::Real => number::check_float::<f32>(&text, f32::DIGITS)?,
            Self::Double => number::check_float::<f64>(&text, f64::DIGITS)?,
            Self::Time { has_zone } => time::check_time(&text, has_zone)?,
            Self::Text {
                max_chars: Some(max),
            } if text.chars().count() > max => {
                return Err("it is too long".into());
            }
            Self::ShortText { max_bytes } if text.len() > max_bytes => {
                return Err("it is too long".into());
            }
            _ => {}
        }
        Ok(text)
    }

    /// Whether the text of a number, or of other JSON, means the same to this type.
    fn takes_more_than_strings(self) -> bool {
        match self {
            Self::Integer | Self::Numeric { .. } | Self::Real | Self::Double | Self::Money => true,
            Self::Boolean | Self::Text { .. } | Self::ShortText { .. } => true,
            Self::Other { takes_json } => takes_json,
            _ => false,
        }
    }

    fn wants_a_string(self) -> &'static str {
        match self {
            Self::Date | Self::Timestamp { .. } | Self::Time { .. } | Self::Interval => {
                "a number has no unit, so send a string in ISO 8601"
            }
            Self::Bytes => "send a string in base64",
            _ => "send a string with the type's text form",
        }
    }
}
