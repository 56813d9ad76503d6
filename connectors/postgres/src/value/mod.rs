//! Turns a JSON value into the text that PostgreSQL reads as exactly that value.
//!
//! The server checks most of a value itself. What is checked here is what it would cut, round or
//! guess at without an error.

mod array;
mod kind;
mod number;
mod refusal;
mod text;
mod time;

use std::borrow::Cow;

use tokio_postgres::{Error, Row};

pub(crate) use self::kind::Kind;
pub(crate) use self::refusal::Refusal;
pub(crate) use self::text::unquote;
#[cfg(feature = "mirror")]
pub(crate) use self::time::Zone;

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

    /// The text for a value that is given as valid JSON, and is not `null`.
    pub(crate) fn encode<'a>(&self, json: &'a str) -> Result<Cow<'a, str>, Refusal> {
        match self.delimiter {
            Some(delimiter) => array::encode(self.kind, delimiter, json),
            None => self.kind.encode(json),
        }
    }

    /// Checks that an encoded value can serve as a row's version.
    pub(crate) fn check_version(&self, text: &str) -> Result<(), Refusal> {
        match self.kind {
            Kind::Timestamp { digits, .. } => time::check_version(text, digits),
            Kind::Date => time::check_version(text, 0),
            Kind::Numeric { scale } => number::check_version(text, scale),
            Kind::Double => number::check_version(text, None),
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
