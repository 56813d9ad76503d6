//! Dates and times, which Debezium sends as days or as fractions of a second since 1970.

use std::ops::Range;

use chrono::{DateTime, NaiveTime};

use crate::Value;
use crate::fault::{Fault, SEND_SCHEMAS};

const DAY: i64 = 86_400;
/// Debezium counts a month as 30.4375 days.
const MONTH_IN_MICROSECONDS: u64 = 2_629_800_000_000;
/// The JDBC driver's stand-ins for the infinities.
const INFINITY: i64 = 9_223_372_036_825_200_000;
const MINUS_INFINITY: i64 = -9_223_372_036_832_400_000;
/// The years 1990 to 2099 in milliseconds. In microseconds, they are six weeks of 1970.
const USUAL_MILLISECONDS: Range<i64> = 631_152_000_000..4_102_444_800_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    Milli,
    Micro,
    Nano,
}

impl Unit {
    /// The unit that Debezium picks by default, for a column with this many digits of a second.
    pub(crate) fn of(precision: Option<u8>) -> Result<Self, Fault> {
        match precision {
            Some(0..=3) => Ok(Self::Milli),
            Some(_) => Ok(Self::Micro),
            None => Err(unknown_unit()),
        }
    }

    /// Whole seconds, and nanoseconds.
    fn split(self, count: i64) -> (i64, u32) {
        let per_second = match self {
            Self::Milli => 1_000,
            Self::Micro => 1_000_000,
            Self::Nano => 1_000_000_000,
        };
        let nanoseconds = count.rem_euclid(per_second) * (1_000_000_000 / per_second);
        (count.div_euclid(per_second), nanoseconds as u32)
    }
}

fn unknown_unit() -> Fault {
    Fault::Ambiguous(
        "is a time in a unit that the event does not give",
        SEND_SCHEMAS,
    )
}

pub(crate) fn date(days: i64) -> Result<Value<'static>, Fault> {
    match days {
        // The stream and a snapshot each have their own pair.
        -2_147_472_692 | -622_191_234 => return Ok(Value::Date("infinity".into())),
        -2_147_472_691 | 622_191_232 => return Ok(Value::Date("-infinity".into())),
        _ => {}
    }
    match DateTime::from_timestamp(days.saturating_mul(DAY), 0) {
        Some(midnight) => Ok(Value::Date(midnight.date_naive().to_string().into())),
        None => Err(Fault::Invalid("a date within 262,000 years of today")),
    }
}

pub(crate) fn time(count: i64, unit: Unit) -> Result<Value<'static>, Fault> {
    let (seconds, nanoseconds) = unit.split(count);
    if (seconds, nanoseconds) == (DAY, 0) {
        return Ok(Value::Time("24:00:00".into()));
    }
    let time = u32::try_from(seconds)
        .ok()
        .and_then(|seconds| NaiveTime::from_num_seconds_from_midnight_opt(seconds, nanoseconds));
    let time = time.ok_or(Fault::Invalid("a time of day"))?;
    Ok(Value::Time(time.to_string().into()))
}

pub(crate) fn timestamp(count: i64, unit: Unit) -> Result<Value<'static>, Fault> {
    if let Some(infinity) = infinity(count, unit) {
        return Ok(infinity);
    }
    let (seconds, nanoseconds) = unit.split(count);
    match DateTime::from_timestamp(seconds, nanoseconds) {
        // Its `Debug` form is ISO 8601's.
        Some(time) => Ok(Value::Timestamp(format!("{:?}", time.naive_utc()).into())),
        None => Err(Fault::Invalid("a time within 262,000 years of today")),
    }
}

fn infinity(count: i64, unit: Unit) -> Option<Value<'static>> {
    let is = |stand_in| count == stand_in || (unit == Unit::Milli && count == stand_in / 1000);
    if is(INFINITY) || count == i64::MAX {
        Some(Value::Timestamp("infinity".into()))
    } else if is(MINUS_INFINITY) || count == i64::MIN {
        Some(Value::Timestamp("-infinity".into()))
    } else {
        None
    }
}

/// A timestamp with no schema. The column's precision gives the unit only if it is the same as the
/// source's, and `time.precision.mode` is the default. So one that suggests another unit is refused.
pub(crate) fn bare_timestamp(count: i64, precision: Option<u8>) -> Result<Value<'static>, Fault> {
    /// Seconds until the year 10000.
    const FAR_AWAY: i64 = 253_402_300_800;

    let unit = Unit::of(precision)?;
    let suggests_coarser = unit == Unit::Micro && USUAL_MILLISECONDS.contains(&count);
    let suggests_finer = unit.split(count).0.abs() > FAR_AWAY && infinity(count, unit).is_none();
    if suggests_coarser || suggests_finer {
        return Err(unknown_unit());
    }
    timestamp(count, unit)
}

pub(crate) fn interval(microseconds: i64) -> Result<Value<'static>, Fault> {
    let length = microseconds.unsigned_abs();
    if length >= MONTH_IN_MICROSECONDS {
        let cause = "is an interval that may have had months, which are now an average";
        return Err(Fault::Ambiguous(cause, "`interval.handling.mode=string`"));
    }
    let sign = if microseconds < 0 { "-" } else { "" };
    let seconds = length / 1_000_000;
    let days = seconds / DAY as u64;
    let rest = seconds % DAY as u64;
    let text = format!("P{sign}{days}DT{sign}{rest}.{:06}S", length % 1_000_000);
    Ok(Value::Interval(text.into()))
}
