//! The two times of a message.

use chrono::{DateTime, Utc};
use udsink_proto::Timestamp;

use super::wire::{Value, fields};

/// What the official crate puts for an absent time.
pub(super) const ABSENT: DateTime<Utc> = DateTime::from_timestamp_nanos(-1);

/// A `Timestamp` field, whose occurrences merge.
#[derive(Default)]
pub(super) struct Time(Option<(i64, i32)>);

impl Time {
    #[inline(always)]
    pub(super) fn merge(self, occurrence: &[u8]) -> Self {
        let (mut seconds, mut nanos) = self.0.unwrap_or_default();
        for field in fields(occurrence) {
            match field {
                (1, Value::Varint(value)) => seconds = value as i64,
                (2, Value::Varint(value)) => nanos = value as i32,
                _ => {}
            }
        }
        Self(Some((seconds, nanos)))
    }

    /// One that is out of range counts as absent.
    pub(super) fn get(self) -> Option<DateTime<Utc>> {
        const SECOND: i32 = 1_000_000_000;
        let (seconds, nanos) = self.0?;
        let seconds = seconds.checked_add(nanos.div_euclid(SECOND).into())?;
        DateTime::from_timestamp(seconds, nanos.rem_euclid(SECOND).unsigned_abs())
    }
}

pub(crate) fn timestamp(time: DateTime<Utc>) -> Timestamp {
    Timestamp {
        seconds: time.timestamp(),
        nanos: time.timestamp_subsec_nanos().cast_signed(),
    }
}

/// The engine writes an unknown watermark as -1 ms.
pub(super) fn is_known(watermark: &DateTime<Utc>) -> bool {
    watermark.timestamp_millis() != -1
}
