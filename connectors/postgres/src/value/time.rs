//! Reads dates and times in ISO 8601, and in the form in which PostgreSQL prints them.
//!
//! The server would take much more, and guess: at the order in `01/02/2025`, at a missing zone, and
//! that a zone or a time of day can be dropped. It would even take `now`.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike, Utc};

use super::encoded::{EPOCH, Encoded};
use super::refusal::Refusal;

/// PostgreSQL keeps microseconds.
pub(super) const MAX_DIGITS: u32 = 6;

const NOT_A_TIMESTAMP: &str = "it is not a valid time in ISO 8601, such as 2025-01-31T09:30:00Z";
const NO_ZONE: &str = "it has no time zone, so add one, such as Z or +02:00";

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

/// A date and a time as they were written, with the offset from UTC if there was one.
struct Written {
    local: NaiveDateTime,
    offset: Option<TimeDelta>,
}

pub(super) fn timestamp(text: &str, zone: Zone) -> Result<Encoded<'static>, Refusal> {
    if let Some(micros) = infinity(text, i64::MIN, i64::MAX) {
        return Ok(Encoded::Timestamp(micros));
    }
    let Written { local, offset } = parse(text).ok_or(NOT_A_TIMESTAMP)?;
    let time = match (offset, zone) {
        (None, Zone::Stored) => return Err(NO_ZONE.into()),
        (None, _) => local,
        (Some(_), Zone::Unknown) => {
            return Err(Refusal::Table {
                why: "the column has no time zone, and the session's is not UTC. Change the column \
                    to timestamptz or, if it holds UTC, set the role's timezone to UTC and restart",
                kind: "time_zone",
            });
        }
        (Some(offset), _) => local.checked_sub_signed(offset).ok_or(NOT_A_TIMESTAMP)?,
    };
    let micros = (time - EPOCH).num_microseconds();
    Ok(Encoded::Timestamp(micros.ok_or(NOT_A_TIMESTAMP)?))
}

pub(super) fn date(text: &str) -> Result<Encoded<'static>, Refusal> {
    if let Some(days) = infinity(text, i32::MIN, i32::MAX) {
        return Ok(Encoded::Date(days));
    }
    let written = parse(text).ok_or("it is not a valid date in ISO 8601, such as 2025-01-31")?;
    let has_offset = written.offset.is_some_and(|offset| !offset.is_zero());
    if written.local.time() != NaiveTime::MIN || has_offset {
        return Err("its time of day would be cut off".into());
    }
    let days = (written.local - EPOCH).num_days().try_into();
    Ok(Encoded::Date(days.map_err(|_| "it is out of range")?))
}

pub(super) fn check_time(text: &str, has_zone: bool) -> Result<(), Refusal> {
    let mut rest = Rest(text);
    let is_time = rest.time_of_day().is_some();
    let offset = rest.offset();
    if !is_time || !rest.0.is_empty() {
        return Err("it is not a time of day in ISO 8601, such as 09:30:00".into());
    }
    match offset {
        None if has_zone => Err(NO_ZONE.into()),
        Some(_) if !has_zone => Err("its time zone would be cut off".into()),
        _ => Ok(()),
    }
}

/// `digits` is how much of a second's fraction the column keeps.
pub(super) fn check_version(value: &Encoded<'_>, digits: u32) -> Result<(), Refusal> {
    let time = value.time().ok_or("a version must be finite")?;
    if time > Utc::now().naive_utc() + TimeDelta::days(1) {
        return Err("it is over a day ahead, so it would keep out the row's later versions".into());
    }
    if digits < 3 && time.nanosecond() % 10_u32.pow(9 - digits) != 0 {
        return Err(Refusal::Table {
            why: "a version that is rounded could pass for a newer one. Let the column keep \
                milliseconds or more",
            kind: "rounded_version",
        });
    }
    Ok(())
}

fn infinity<T>(text: &str, negative: T, positive: T) -> Option<T> {
    if text.eq_ignore_ascii_case("-infinity") {
        return Some(negative);
    }
    text.eq_ignore_ascii_case("infinity").then_some(positive)
}

fn parse(text: &str) -> Option<Written> {
    let before_era = text.strip_suffix(" BC");
    let mut rest = Rest(before_era.unwrap_or(text));
    let sign = rest.sign();
    let year = i32::try_from(rest.number(4, 6)?).ok()?;
    // ISO 8601 has a year 0, which is 1 BC.
    let year = match (before_era, sign) {
        (None, _) => year * sign.unwrap_or(1),
        (Some(_), None) if year > 0 => 1 - year,
        (Some(_), _) => return None,
    };
    let month = rest.field("-")?;
    let day = rest.field("-")?;
    let mut local = NaiveDate::from_ymd_opt(year, month, day)?.and_time(NaiveTime::MIN);
    let mut offset = None;
    if rest.skip("T") || rest.skip("t") || rest.skip(" ") {
        local = local.checked_add_signed(rest.time_of_day()?)?;
        offset = rest.offset();
    }
    rest.0.is_empty().then_some(Written { local, offset })
}

/// What is left of a text that is being read.
#[derive(Clone, Copy)]
struct Rest<'a>(&'a str);

impl Rest<'_> {
    fn skip(&mut self, prefix: &str) -> bool {
        let rest = self.0.strip_prefix(prefix);
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    fn sign(&mut self) -> Option<i32> {
        if self.skip("-") {
            return Some(-1);
        }
        self.skip("+").then_some(1)
    }

    fn digits(&self) -> usize {
        self.0.bytes().take_while(u8::is_ascii_digit).count()
    }

    /// `max_len` must be under 10, so that the number fits.
    fn number(&mut self, min_len: usize, max_len: usize) -> Option<u32> {
        let mut number = 0;
        let mut len = 0;
        for digit in self.0.bytes().take(max_len).take_while(u8::is_ascii_digit) {
            number = number * 10 + u32::from(digit - b'0');
            len += 1;
        }
        if len < min_len {
            return None;
        }
        self.0 = &self.0[len..];
        Some(number)
    }

    /// Two digits after a separator. Nothing is skipped unless all of that is there.
    fn field(&mut self, separator: &str) -> Option<u32> {
        let mut rest = Self(self.0.strip_prefix(separator)?);
        let number = rest.number(2, 2)?;
        *self = rest;
        Some(number)
    }

    /// The time since midnight, rounded to a microsecond.
    fn time_of_day(&mut self) -> Option<TimeDelta> {
        let hour = self.field("")?;
        let minute = self.field(":").filter(|&minute| minute < 60)?;
        let mut time = TimeDelta::minutes((hour * 60 + minute).into());
        if let Some(second) = self.field(":") {
            if second >= 60 {
                return None;
            }
            time += TimeDelta::seconds(second.into());
            if self.skip(".") {
                time += self.fraction()?;
            }
        }
        (time <= TimeDelta::days(1)).then_some(time)
    }

    fn fraction(&mut self) -> Option<TimeDelta> {
        let len = self.digits().min(7);
        let tenths_of_micros = self.number(1, len)? * 10_u32.pow(7 - len as u32);
        self.0 = &self.0[self.digits()..];
        Some(TimeDelta::microseconds(
            ((tenths_of_micros + 5) / 10).into(),
        ))
    }

    /// Nothing is skipped unless an offset is there.
    fn offset(&mut self) -> Option<TimeDelta> {
        let mut rest = *self;
        rest.skip(" ");
        let mut seconds = 0;
        if !(rest.skip("Z") || rest.skip("z") || rest.skip("UTC")) {
            let sign = rest.sign()?;
            let hour = rest.field("").filter(|&hour| hour < 24)?;
            let minute = rest.field(":").or_else(|| rest.field("")).unwrap_or(0);
            let second = rest.field(":").unwrap_or(0);
            if minute >= 60 || second >= 60 {
                return None;
            }
            seconds = i64::from(sign) * i64::from(hour * 3600 + minute * 60 + second);
        }
        *self = rest;
        Some(TimeDelta::seconds(seconds))
    }
}
