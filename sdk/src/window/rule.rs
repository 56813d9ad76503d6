use std::time::Duration;

use super::clock::{Millis, millis};

/// When windows close. Times count in whole milliseconds, from one to a hundred years' worth.
///
/// ```
/// use std::time::Duration;
/// use udsink::window::{Late, Window};
///
/// const HOUR: Duration = Duration::from_secs(3600);
/// let at_six_utc = Window::time(24 * HOUR).offset(6 * HOUR).emit_empty();
/// let soon_or_full = Window::after_first(HOUR).or_count(10_000);
/// let by_watermark = Window::event_time(HOUR, Late::Keep).idle_timeout(2 * HOUR);
/// ```
///
/// If a store is opened with another kind, length, offset or count, its open windows close at once.
#[derive(Debug, Clone)]
#[must_use]
pub struct Window {
    pub(super) kind: Kind,
    pub(super) length: Millis,
    offset: Millis,
    pub(super) count: Option<u64>,
    pub(super) idle: Option<Millis>,
    pub(super) emit_empty: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Time,
    AfterFirst,
    Count,
    EventTime(Late),
}

/// What becomes of a message whose period the watermark has already closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Late {
    /// It is delivered in a further window of its period, which closes with its batch.
    Keep,
    /// It goes to the fallback sink, which the vertex must have.
    Fallback,
    /// It is acknowledged, and **lost**.
    Drop,
}

impl Window {
    /// Periods of the clock, aligned to 1970 in UTC: a day ends at midnight.
    pub fn time(length: Duration) -> Self {
        Self::of(Kind::Time, length)
    }

    /// A window opens with its first message, and closes `length` later.
    pub fn after_first(length: Duration) -> Self {
        Self::of(Kind::AfterFirst, length)
    }

    /// A window closes when it has this many messages, however long that takes.
    pub fn count(messages: u64) -> Self {
        Self::of(Kind::Count, Duration::ZERO).or_count(messages)
    }

    /// Aligned periods of the messages' event times. One closes when a watermark reaches its end.
    ///
    /// A source may fall silent, and a MonoVertex has no watermark at all. So these windows always
    /// have an [`idle_timeout`](Self::idle_timeout), which is `length` by default.
    pub fn event_time(length: Duration, late: Late) -> Self {
        Self::of(Kind::EventTime(late), length).idle_timeout(length)
    }

    /// Also closes a window when it has this many messages. Its period may then have several.
    pub fn or_count(mut self, messages: u64) -> Self {
        self.count = Some(messages);
        self
    }

    /// Also closes a window that has had no message for this long, by the clock. Its period may
    /// then have several.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.idle = Some(millis(timeout));
        self
    }

    /// Makes aligned periods start and end this much later.
    pub fn offset(mut self, offset: Duration) -> Self {
        self.offset = millis(offset);
        self
    }

    /// Delivers an empty window for each aligned period that has had no message. After a long gap,
    /// that is done for the latest 1,000 periods.
    pub fn emit_empty(mut self) -> Self {
        self.emit_empty = true;
        self
    }

    fn of(kind: Kind, length: Duration) -> Self {
        Self {
            kind,
            length: millis(length),
            offset: 0,
            count: None,
            idle: None,
            emit_empty: false,
        }
    }

    pub(super) fn mistake(&self) -> Option<&'static str> {
        let usable = 1..=36_525 * 86_400_000;
        let is_aligned = self.is_aligned();
        Some(
            if self.kind != Kind::Count && !usable.contains(&self.length) {
                "a window's length must be from 1 ms to 100 years"
            } else if self.idle.is_some_and(|idle| !usable.contains(&idle)) {
                "a window's idle time-out must be from 1 ms to 100 years"
            } else if self.count == Some(0) {
                "a window's count must be at least 1"
            } else if !is_aligned && (self.offset > 0 || self.emit_empty) {
                "`offset` and `emit_empty` need aligned periods: use `Window::time` or `Window::event_time`"
            } else if is_aligned && self.offset >= self.length {
                "a window's offset must be less than its length"
            } else {
                return None;
            },
        )
    }

    pub(super) fn is_aligned(&self) -> bool {
        matches!(self.kind, Kind::Time | Kind::EventTime(_))
    }

    /// The start of the aligned period that holds `time`.
    pub(super) fn period(&self, time: Millis) -> Millis {
        time - (time - self.offset).rem_euclid(self.length)
    }

    /// What decides which messages share a window. This text is part of the stored format.
    pub(super) fn stored(&self) -> String {
        let kind = match self.kind {
            Kind::Time => "time",
            Kind::AfterFirst => "after_first",
            Kind::Count => "count",
            Kind::EventTime(_) => "event_time",
        };
        let count = self.count.unwrap_or(0);
        format!("{kind} {} {} {count}", self.length, self.offset)
    }
}
