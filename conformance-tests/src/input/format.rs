use std::{fmt, str::FromStr};

/// How an input holds its messages.
///
/// In both, CRLF, a byte-order mark, blank lines and a missing last newline change nothing, and
/// UTF-16 with a byte-order mark is read as the same text in UTF-8.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Format {
    /// Each line is a value, byte for byte.
    #[default]
    Lines,
    /// JSON objects with `value` (a string, or any JSON) or `value_base64`, and optional `id`,
    /// `keys`, `headers`, `event_time`, `watermark` and `user_metadata`: one on each line,
    /// pretty-printed, or in an array.
    Records,
}

/// Writes `lines` or `records`.
impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Lines => "lines",
            Self::Records => "records",
        })
    }
}

/// Reads what [`Display`](fmt::Display) writes.
impl FromStr for Format {
    type Err = UnknownFormat;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "lines" => Ok(Self::Lines),
            "records" => Ok(Self::Records),
            _ => Err(UnknownFormat(name.to_owned())),
        }
    }
}

/// A name that is no [`Format`]'s.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a format: the formats are lines and records")]
pub struct UnknownFormat(String);
