use std::{fmt, str::FromStr};

/// How an input holds its messages.
///
/// In all of them, CRLF, a byte-order mark, blank lines and a missing last newline change nothing, and
/// UTF-16 with a byte-order mark is read as the same text in UTF-8.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Format {
    /// Each line is a value, byte for byte.
    #[default]
    Lines,
    /// JSON objects with `value` (a string, or any JSON) or `value_base64`, and optional `id`,
    /// `keys`, `headers`, `event_time`, `watermark`, `user_metadata` and `system_metadata`: one on
    /// each line, pretty-printed, or in an array. Dead letters are records, with `version` and
    /// `error` besides.
    Records,
    /// Each JSON value is a message, less the spaces between its tokens. An array is one value.
    Json,
    /// The output of `kcat -J`, as Numaflow's Kafka source would deliver it.
    Kcat,
}

/// Writes `lines`, `records`, `json` or `kcat`.
impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Lines => "lines",
            Self::Records => "records",
            Self::Json => "json",
            Self::Kcat => "kcat",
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
            "json" => Ok(Self::Json),
            "kcat" => Ok(Self::Kcat),
            _ => Err(UnknownFormat(name.to_owned())),
        }
    }
}

/// A name that is no [`Format`]'s.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a format: the formats are lines, records, json and kcat")]
pub struct UnknownFormat(String);
