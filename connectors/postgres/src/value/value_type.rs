//! What the catalogue says of a column's type, and the SQL for its values.

use tokio_postgres::types::Type;
use tokio_postgres::{Error, Row};

use super::encoded::Encoded;
use super::kind::Kind;
use super::refusal::Refusal;
use super::{array, number, time};

/// A column's type, seen through any domain.
#[derive(Debug)]
pub(crate) struct ValueType {
    /// For an array, its elements'.
    pub(crate) kind: Kind,
    /// For an array, what goes between the elements.
    pub(crate) delimiter: Option<char>,
    /// As the user wrote it.
    pub(crate) declared: String,
    /// The type in which a value is sent.
    pub(crate) sent_as: Type,
    /// What to cast a value to.
    pub(crate) sql: String,
    /// Whether equal values are always encoded in the same way.
    pub(crate) has_one_spelling: bool,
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
            Kind::Integer { .. } | Kind::Uuid | Kind::Date | Kind::Bytes => true,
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
            sent_as: if is_array { Type::TEXT } else { kind.sent_as() },
            sql,
            has_one_spelling: has_one_spelling && !is_array,
        })
    }

    /// Encodes a value that is given as valid JSON, and is not `null`.
    pub(crate) fn encode<'a>(&self, json: &'a str) -> Result<Encoded<'a>, Refusal> {
        match self.delimiter {
            Some(delimiter) => array::encode(self.kind, delimiter, json).map(Encoded::Text),
            None => self.kind.encode(json),
        }
    }

    /// Checks that a value can serve as a row's version.
    pub(crate) fn check_version(&self, value: &Encoded<'_>) -> Result<(), Refusal> {
        match (self.kind, value) {
            (Kind::Timestamp { digits, .. }, _) => time::check_version(value, digits),
            (Kind::Date, _) => time::check_version(value, 0),
            (Kind::Numeric { scale }, Encoded::Text(text)) => number::check_version(text, scale),
            (_, &Encoded::Double(bits)) if !f64::from_bits(bits).is_finite() => {
                Err(number::NOT_FINITE.into())
            }
            _ => Ok(()),
        }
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
