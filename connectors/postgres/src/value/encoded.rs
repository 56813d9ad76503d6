//! A value that has been checked, and is ready to be sent.

use std::borrow::Cow;
use std::fmt;

use bytes::BufMut;
use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};

/// PostgreSQL counts days and microseconds from here.
pub(super) const EPOCH: NaiveDateTime = NaiveDate::from_ymd_opt(2000, 1, 1)
    .expect("a valid date")
    .and_time(NaiveTime::MIN);

/// A type that the sink has to parse anyway is sent in binary, so the server need not parse it too.
///
/// `Display` gives the type's text form, which an array's elements need.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Encoded<'a> {
    Text(Cow<'a, str>),
    Boolean(bool),
    Integer(i64),
    /// The float's bits, which can be compared and hashed.
    Real(u32),
    Double(u64),
    Uuid([u8; 16]),
    Bytes(Box<[u8]>),
    /// Days since [`EPOCH`]. The smallest and the largest number stand for the infinities.
    Date(i32),
    /// The same, in microseconds.
    Timestamp(i64),
}

impl Encoded<'_> {
    /// Appends the value's length, and then its bytes in PostgreSQL's binary format.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        // The client refuses a parameter of 2 GiB, so no length that wraps is ever sent.
        let mut put = |bytes: &[u8]| {
            out.put_i32(bytes.len() as i32);
            out.extend_from_slice(bytes);
        };
        match self {
            Self::Text(text) => put(text.as_bytes()),
            Self::Boolean(flag) => put(&[u8::from(*flag)]),
            Self::Integer(number) | Self::Timestamp(number) => put(&number.to_be_bytes()),
            Self::Real(bits) => put(&bits.to_be_bytes()),
            Self::Double(bits) => put(&bits.to_be_bytes()),
            Self::Uuid(bytes) => put(bytes),
            Self::Bytes(bytes) => put(bytes),
            Self::Date(days) => put(&days.to_be_bytes()),
        }
    }

    /// The time that a date or a timestamp stands for, unless it is infinite.
    pub(super) fn time(&self) -> Option<NaiveDateTime> {
        let since_epoch = match *self {
            Self::Date(days) => TimeDelta::days(days.into()),
            Self::Timestamp(micros) => TimeDelta::microseconds(micros),
            _ => return None,
        };
        // An infinity is beyond the years that chrono has.
        EPOCH.checked_add_signed(since_epoch)
    }

    #[cfg(feature = "mirror")]
    pub(crate) fn into_owned(self) -> Encoded<'static> {
        match self {
            Self::Text(text) => Encoded::Text(text.into_owned().into()),
            Self::Boolean(flag) => Encoded::Boolean(flag),
            Self::Integer(number) => Encoded::Integer(number),
            Self::Real(bits) => Encoded::Real(bits),
            Self::Double(bits) => Encoded::Double(bits),
            Self::Uuid(bytes) => Encoded::Uuid(bytes),
            Self::Bytes(bytes) => Encoded::Bytes(bytes),
            Self::Date(days) => Encoded::Date(days),
            Self::Timestamp(micros) => Encoded::Timestamp(micros),
        }
    }
}

impl fmt::Display for Encoded<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Boolean(flag) => write!(f, "{flag}"),
            Self::Integer(number) => write!(f, "{number}"),
            // `Debug` has an exponent where `Display` would have hundreds of zeros.
            Self::Real(bits) => write!(f, "{:?}", f32::from_bits(*bits)),
            Self::Double(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            Self::Uuid(bytes) => f.write_str(&hex::encode(bytes)),
            Self::Bytes(bytes) => write!(f, "\\x{}", hex::encode(bytes)),
            Self::Date(i32::MIN) | Self::Timestamp(i64::MIN) => f.write_str("-infinity"),
            Self::Date(_) | Self::Timestamp(_) => match self.time() {
                Some(time) => write_time(time, f),
                None => f.write_str("infinity"),
            },
        }
    }
}

/// A column ignores the parts that it does not have: the `+00`, or a date's midnight.
fn write_time(time: NaiveDateTime, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let (is_common_era, year) = time.year_ce();
    let era = if is_common_era { "" } else { " BC" };
    let (month, day, clock) = (time.month(), time.day(), time.time());
    write!(f, "{year:04}-{month:02}-{day:02} {clock}+00{era}")
}
