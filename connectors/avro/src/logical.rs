//! Logical types: what a number or some bytes stand for, and how that is written in JSON.

use std::io::{self, Write};
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, Datelike};
use num_bigint::BigInt;
use serde_json::Value;

const SECONDS_A_DAY: i64 = 86_400;

/// What Debezium sends for PostgreSQL's infinite timestamps. As nanoseconds, they would pass for
/// times in the years 1677 and 2262.
const INFINITIES: [i64; 4] = [
    i64::MIN,
    -9_223_372_036_832_400_000,
    9_223_372_036_825_200_000,
    i64::MAX,
];

/// Holds PostgreSQL's longest `numeric`. The time to write a decimal grows faster than its length.
const MAX_DECIMAL_BYTES: usize = 64 << 10;

/// A decimal that would need more zeros than this is written with an exponent.
const MAX_ZEROS: usize = 100;

/// The unit of a time, as the number of digits after the point of its seconds.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Unit {
    Millis = 3,
    Micros = 6,
    Nanos = 9,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Logical {
    Date,
    Time(Unit),
    /// An instant, in UTC.
    Timestamp(Unit),
    /// A date and a time in no zone.
    LocalTimestamp(Unit),
    /// With its scale: how many of its digits are after the point.
    Decimal(i32),
    /// Avro's decimal whose bytes hold its scale too.
    BigDecimal,
    /// Debezium's record of a scale and a value.
    VariableScaleDecimal,
    Uuid,
    Duration,
}

impl Logical {
    /// The logical type of a schema. One that is unknown, or does not fit the schema's type, is
    /// ignored, as Avro's specification asks.
    pub(crate) fn of(schema: &Value) -> Option<Self> {
        let named_by = |attribute: &str| Self::named(schema[attribute].as_str()?, schema);
        named_by("logicalType").or_else(|| named_by("connect.name"))
    }

    fn named(name: &str, schema: &Value) -> Option<Self> {
        use Unit::{Micros, Millis, Nanos};

        Some(match (schema["type"].as_str()?, name) {
            ("int", "date") => Self::Date,
            ("int", "time-millis") => Self::Time(Millis),
            ("long", "time-micros") => Self::Time(Micros),
            ("long", "timestamp-millis") => Self::Timestamp(Millis),
            ("long", "timestamp-micros") => Self::Timestamp(Micros),
            ("long", "timestamp-nanos") => Self::Timestamp(Nanos),
            ("long", "local-timestamp-millis") => Self::LocalTimestamp(Millis),
            ("long", "local-timestamp-micros") => Self::LocalTimestamp(Micros),
            ("long", "local-timestamp-nanos") => Self::LocalTimestamp(Nanos),
            ("bytes" | "fixed", "decimal") => Self::Decimal(scale_of(schema)?),
            ("bytes", "big-decimal") => Self::BigDecimal,
            ("fixed", "uuid") => Self::Uuid,
            ("fixed", "duration") => Self::Duration,

            ("int", "org.apache.kafka.connect.data.Date") => Self::Date,
            ("int", "org.apache.kafka.connect.data.Time") => Self::Time(Millis),
            ("long", "org.apache.kafka.connect.data.Timestamp") => Self::Timestamp(Millis),
            ("bytes", "org.apache.kafka.connect.data.Decimal") => Self::Decimal(scale_of(schema)?),

            ("int", "io.debezium.time.Date") => Self::Date,
            ("int", "io.debezium.time.Time") => Self::Time(Millis),
            ("long", "io.debezium.time.MicroTime") => Self::Time(Micros),
            ("long", "io.debezium.time.NanoTime") => Self::Time(Nanos),
            ("long", "io.debezium.time.Timestamp") => Self::LocalTimestamp(Millis),
            ("long", "io.debezium.time.MicroTimestamp") => Self::LocalTimestamp(Micros),
            ("long", "io.debezium.time.NanoTimestamp") => Self::LocalTimestamp(Nanos),
            ("record", "io.debezium.data.VariableScaleDecimal") => Self::VariableScaleDecimal,
            _ => return None,
        })
    }
}

fn scale_of(schema: &Value) -> Option<i32> {
    match (&schema["scale"], &schema["connect.parameters"]["scale"]) {
        (Value::Null, Value::Null) => Some(0),
        (Value::Null, Value::String(scale)) => scale.parse().ok(),
        (scale, _) => scale.as_i64()?.try_into().ok(),
    }
}

/// A date or a time that the calendar or the clock cannot show stays a number.
pub(crate) fn write_integer(json: &mut Vec<u8>, logical: Option<Logical>, number: i64) {
    let start = json.len();
    if let Some(logical) = logical {
        json.push(b'"');
        if write_moment(json, logical, number).is_some() {
            return json.push(b'"');
        }
        json.truncate(start);
    }
    json.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

fn write_moment(json: &mut Vec<u8>, logical: Logical, number: i64) -> Option<()> {
    match logical {
        Logical::Date => write_date(json, number)?,
        // PostgreSQL's `time` includes 24:00:00.
        Logical::Time(unit) if (0..=unit.a_day()).contains(&number) => {
            write_time(json, number, unit);
        }
        Logical::LocalTimestamp(unit) if !INFINITIES.contains(&number) => {
            write_date(json, number.div_euclid(unit.a_day()))?;
            json.push(b'T');
            write_time(json, number.rem_euclid(unit.a_day()), unit);
        }
        Logical::Timestamp(unit) => {
            write_moment(json, Logical::LocalTimestamp(unit), number)?;
            json.push(b'Z');
        }
        _ => return None,
    }
    Some(())
}

fn write_date(json: &mut Vec<u8>, days: i64) -> Option<()> {
    let date = DateTime::from_timestamp(days.checked_mul(SECONDS_A_DAY)?, 0)?.date_naive();
    if !(0..=9999).contains(&date.year()) {
        return write!(json, "{date}").ok(); // With a sign, as ISO 8601 asks.
    }
    write_digits(json, date.year().into(), 4);
    json.push(b'-');
    write_digits(json, date.month().into(), 2);
    json.push(b'-');
    write_digits(json, date.day().into(), 2);
    Some(())
}

fn write_time(json: &mut Vec<u8>, since_midnight: i64, unit: Unit) {
    let seconds = since_midnight / unit.a_second();
    write_digits(json, seconds / 3600, 2);
    json.push(b':');
    write_digits(json, seconds / 60 % 60, 2);
    json.push(b':');
    write_digits(json, seconds % 60, 2);
    json.push(b'.');
    write_digits(json, since_midnight % unit.a_second(), unit as usize);
}

/// Pads with zeros as `write!` would, in a fraction of its time.
#[inline]
fn write_digits(json: &mut Vec<u8>, mut number: i64, width: usize) {
    let mut digits = [b'0'; 9];
    for digit in digits[..width].iter_mut().rev() {
        *digit += (number % 10) as u8;
        number /= 10;
    }
    json.extend_from_slice(&digits[..width]);
}

impl Unit {
    fn a_second(self) -> i64 {
        10_i64.pow(self as u32)
    }

    fn a_day(self) -> i64 {
        self.a_second() * SECONDS_A_DAY
    }
}

pub(crate) fn write_bytes(
    json: &mut Vec<u8>,
    logical: Option<Logical>,
    bytes: &[u8],
) -> io::Result<()> {
    match (logical, bytes.len()) {
        (Some(Logical::Decimal(scale)), _) => write_decimal(json, bytes, scale),
        (Some(Logical::BigDecimal), _) => write_big_decimal(json, bytes),
        (Some(Logical::Uuid), 16) => write_uuid(json, bytes),
        (Some(Logical::Duration), 12) => write_duration(json, bytes),
        _ => write_base64(json, bytes),
    }
}

/// Debezium can be set to send bytes as hexadecimal text, so its decoder distrusts base64 that looks
/// like that. An escape tells it that these are real bytes, and is the same text to any other reader.
fn write_base64(json: &mut Vec<u8>, bytes: &[u8]) -> io::Result<()> {
    let text = BASE64_STANDARD.encode(bytes);
    let is_hex_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    if text.len() >= 8 && text.bytes().all(is_hex_digit) {
        return write!(json, "\"\\u{:04x}{}\"", text.as_bytes()[0], &text[1..]);
    }
    write!(json, "\"{text}\"")
}

/// Writes a number with every digit. `unscaled` is in two's complement, with its high byte first.
pub(crate) fn write_decimal(json: &mut Vec<u8>, unscaled: &[u8], scale: i32) -> io::Result<()> {
    match unscaled.len() {
        0 => Err(io::Error::other("a decimal has no bytes")),
        1..=16 => {
            let sign = i128::from(unscaled[0].cast_signed());
            let append = |number: i128, &byte: &u8| number << 8 | i128::from(byte);
            let number = unscaled[1..].iter().fold(sign, append);
            write_scaled(json, itoa::Buffer::new().format(number), scale)
        }
        17..=MAX_DECIMAL_BYTES => {
            let number = BigInt::from_signed_bytes_be(unscaled);
            write_scaled(json, &number.to_string(), scale)
        }
        _ => Err(io::Error::other("a decimal is longer than 64 KiB")),
    }
}

/// Moves the point of an integer's text `scale` places to the left.
fn write_scaled(json: &mut Vec<u8>, text: &str, scale: i32) -> io::Result<()> {
    let digits = text.trim_start_matches('-');
    let sign = &text[..text.len() - digits.len()];
    let places = scale.unsigned_abs() as usize;

    if scale > 0 && places < digits.len() {
        let (whole, fraction) = text.as_bytes().split_at(text.len() - places);
        json.extend_from_slice(whole);
        json.push(b'.');
        json.write_all(fraction)
    } else if places > MAX_ZEROS {
        write!(json, "{text}e{}", -i64::from(scale))
    } else if scale > 0 {
        write!(json, "{sign}0.{digits:0>places$}")
    } else if digits == "0" {
        write!(json, "0")
    } else {
        write!(json, "{text}{:0>places$}", "")
    }
}

fn write_big_decimal(json: &mut Vec<u8>, bytes: &[u8]) -> io::Result<()> {
    #[derive(serde::Deserialize)]
    struct Parts<'a> {
        unscaled: &'a [u8],
        scale: i32,
    }
    static PARTS: LazyLock<serde_avro_fast::Schema> = LazyLock::new(|| {
        let schema = r#"{"type": "record", "name": "Parts", "fields": [
            {"name": "unscaled", "type": "bytes"}, {"name": "scale", "type": "int"}]}"#;
        schema.parse().expect("the schema is valid")
    });

    let parts: Parts =
        serde_avro_fast::from_datum_slice(bytes, &PARTS).map_err(io::Error::other)?;
    write_decimal(json, parts.unscaled, parts.scale)
}

fn write_uuid(json: &mut Vec<u8>, bytes: &[u8]) -> io::Result<()> {
    json.push(b'"');
    for (index, byte) in bytes.iter().enumerate() {
        if matches!(index, 4 | 6 | 8 | 10) {
            json.push(b'-');
        }
        write!(json, "{byte:02x}")?;
    }
    json.write_all(b"\"")
}

fn write_duration(json: &mut Vec<u8>, bytes: &[u8]) -> io::Result<()> {
    let (parts, _) = bytes.as_chunks::<4>();
    let [months, days, millis] = [0, 1, 2].map(|index| u32::from_le_bytes(parts[index]));
    let seconds = millis / 1000;
    write!(
        json,
        "\"P{months}M{days}DT{seconds}.{:03}S\"",
        millis % 1000
    )
}
