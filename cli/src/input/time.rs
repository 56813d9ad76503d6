//! A record's times.

use chrono::{DateTime, NaiveDate, SubsecRound, Utc};
use serde_json::{Value, value::RawValue};
use udsink_proto::Timestamp;

use super::error::Cause;

/// The years 2001 to 2286 in seconds, but only part of 1970 in milliseconds.
const LIKELY_SECONDS: std::ops::Range<i64> = 1_000_000_000..10_000_000_000;
/// The years 1 to 9999. A number past them is more likely in microseconds.
const VALID_SECONDS: std::ops::RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;

pub(super) fn now() -> Timestamp {
    timestamp(Utc::now().trunc_subsecs(3))
}

pub(super) fn read(name: &str, json: Option<&RawValue>) -> Result<Option<Timestamp>, Cause> {
    let Some(json) = json.map(RawValue::get) else {
        return Ok(None);
    };
    let value: Value = serde_json::from_str(json).unwrap_or_default();
    let time =
        match (value.as_str(), whole_number(&value)) {
            (Some(text), None) => text.trim().parse().map_err(|_| {
                match NaiveDate::parse_and_remainder(text, "%Y-%m-%d") {
                    Ok((_, clock)) if !clock.contains(['Z', 'z', '+', '-']) => "has no time zone",
                    _ => "is not a time",
                }
            }),
            (_, Some(number)) if LIKELY_SECONDS.contains(&number) => Err("seems to be in seconds"),
            (_, Some(millis)) => DateTime::from_timestamp_millis(millis).ok_or("is out of range"),
            _ => Err("is not a time"),
        };
    let fault = match time {
        // A year that is written out is meant: a dead letter keeps whatever time its message had.
        Ok(time) if VALID_SECONDS.contains(&time.timestamp()) || whole_number(&value).is_none() => {
            return Ok(Some(timestamp(time)));
        }
        Ok(_) => "is out of range",
        Err(fault) => fault,
    };
    Err(Cause::record(format!(
        "`{name}` {json:.60} {fault}: write it as \"2025-01-31T12:00:00Z\", \
         or as a whole number of milliseconds since 1970"
    )))
}

/// Kafka's times are milliseconds, whatever they look like, and -1 is none.
pub(super) fn read_kafka(name: &str, json: Option<&RawValue>) -> Result<Option<Timestamp>, Cause> {
    let value = json.and_then(|json| serde_json::from_str(json.get()).ok());
    match value.as_ref().and_then(whole_number) {
        Some(-1) => Ok(None),
        Some(millis) => Ok(DateTime::from_timestamp_millis(millis).map(timestamp)),
        None => read(name, json),
    }
}

/// Exports also write one with `.0`, or as a string. A string of another length than today's
/// milliseconds have may be a date without its dashes.
fn whole_number(value: &Value) -> Option<i64> {
    match value {
        Value::String(digits) if digits.len() == 13 => digits.parse().ok(),
        _ => value
            .as_f64()
            .filter(|number| number.fract() == 0.0)
            .map(|number| number as i64),
    }
}

fn timestamp(time: DateTime<Utc>) -> Timestamp {
    Timestamp {
        seconds: time.timestamp(),
        // A leap second has more.
        nanos: time.timestamp_subsec_nanos().min(999_999_999) as i32,
    }
}
