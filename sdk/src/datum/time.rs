//! The two times of a message.

use chrono::{DateTime, Utc};

use super::wire::{Value, fields};

/// What the official crate puts for an absent time.
pub(super) const ABSENT: DateTime<Utc> = DateTime::from_timestamp_nanos(-1);

/// A `Timestamp` field, whose occurrences merge.
#[derive(Default)]
pub(super) struct Time(Option<(i64, i32)>);

impl Time {
    #[inline]
    pub(super) fn merge(self, occurrence: &[u8]) -> Self {
        let merge = |(seconds, nanos), field| match field {
            (1, Value::Varint(seconds)) => (seconds as i64, nanos),
            (2, Value::Varint(nanos)) => (seconds, nanos as i32),
            _ => (seconds, nanos),
        };
        Self(Some(
            fields(occurrence).fold(self.0.unwrap_or_default(), merge),
        ))
    }

    /// One that is out of range counts as absent.
    pub(super) fn get(self) -> Option<DateTime<Utc>> {
        const SECOND: i32 = 1_000_000_000;
        let (seconds, nanos) = self.0?;
        let seconds = seconds.checked_add(nanos.div_euclid(SECOND).into())?;
        DateTime::from_timestamp(seconds, nanos.rem_euclid(SECOND).unsigned_abs())
    }
}

/// The engine writes an unknown watermark as -1 ms.
pub(super) fn is_known(watermark: &DateTime<Utc>) -> bool {
    watermark.timestamp_millis() != -1
}
