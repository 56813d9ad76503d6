//! The kinds of type that need a rule of their own, and the rule for each.

use tokio_postgres::types::Type;
use tokio_postgres::{Error, Row};

use super::encoded::Encoded;
use super::number;
use super::refusal::Refusal;
use super::text::{self, unquote};
use super::time::{self, Zone};

/// What PostgreSQL adds to the length or the scale in a type's modifier.
const MODIFIER_OFFSET: i32 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Integer {
        min: i64,
        max: i64,
    },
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

impl Kind {
    pub(super) fn new(row: &Row) -> Result<Self, Error> {
        let modifier: i32 = row.try_get("modifier")?;
        let limit = (modifier >= MODIFIER_OFFSET).then_some(modifier - MODIFIER_OFFSET);
        let timestamp = |zone| Self::Timestamp {
            zone,
            digits: modifier.try_into().unwrap_or(time::MAX_DIGITS),
        };
        let integer = |min, max| Self::Integer { min, max };
        let category: &str = row.try_get("category")?;
        Ok(match (category, row.try_get("type_name")?) {
            ("N", "int2") => integer(i16::MIN.into(), i16::MAX.into()),
            ("N", "int4") => integer(i32::MIN.into(), i32::MAX.into()),
            ("N", "int8") => integer(i64::MIN, i64::MAX),
            ("N", "oid") => integer(0, u32::MAX.into()),
            ("N", "numeric") => Self::Numeric {
                // The scale is the lowest 11 bits, with a sign.
                scale: limit.map(|limit| ((limit & 0x7ff) ^ 0x400) - 0x400),
            },
            ("N", "float4") => Self::Real,
            ("N", "float8") => Self::Double,
            ("N", "money") => Self::Money,
            ("B", "bool") => Self::Boolean,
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

    /// The type of what [`encode`](Self::encode) gives.
    pub(super) fn sent_as(self) -> Type {
        match self {
            Self::Boolean => Type::BOOL,
            Self::Integer { .. } => Type::INT8,
            Self::Real => Type::FLOAT4,
            Self::Double => Type::FLOAT8,
            Self::Uuid => Type::UUID,
            Self::Bytes => Type::BYTEA,
            Self::Date => Type::DATE,
            Self::Timestamp {
                zone: Zone::Stored, ..
            } => Type::TIMESTAMPTZ,
            Self::Timestamp { .. } => Type::TIMESTAMP,
            _ => Type::TEXT,
        }
    }

    /// Encodes one value that is not `null`.
    pub(super) fn encode(self, json: &str) -> Result<Encoded<'_>, Refusal> {
        let is_string = json.starts_with('"');
        match self {
            Self::Json => return Ok(Encoded::Text(json.into())),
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
            Self::Integer { min, max } => return number::integer(&text, min..=max),
            Self::Boolean => return text::boolean(&text),
            Self::Real => return number::real(&text),
            Self::Double => return number::double(&text),
            Self::Uuid => return text::uuid(&text),
            Self::Bytes => return text::bytes(&text),
            Self::Date => return time::date(&text),
            Self::Timestamp { zone, .. } => return time::timestamp(&text, zone),
            Self::Numeric { scale } => number::check_numeric(&text, scale)?,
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
        Ok(Encoded::Text(text))
    }

    /// Whether the text of a number, or of other JSON, means the same to this type.
    fn takes_more_than_strings(self) -> bool {
        match self {
            Self::Integer { .. } | Self::Numeric { .. } | Self::Money => true,
            Self::Real | Self::Double => true,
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
