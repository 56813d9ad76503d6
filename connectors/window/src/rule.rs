use std::time::Duration;

use super::clock::{Millis, millis};

/// When windows close.
///
/// | Rule | A window closes |
/// |---|---|
/// | [`time`](Self::time) | at each multiple of a length since 1970, in UTC |
/// | [`after_first`](Self::after_first) | some time after its first message arrived |
/// | [`count`](Self::count) | when it has so many messages |
/// | [`event_time`](Self::event_time) | when a watermark reaches the end of its period |
/// | [`or_count`](Self::or_count), [`or_bytes`](Self::or_bytes) | also when it is that large |
/// | [`idle_timeout`](Self::idle_timeout) | also when it has had no message for that long |
///
/// ```
/// use std::time::Duration;
/// use udsink::window::{Late, Window};
///
/// const HOUR: Duration = Duration::from_secs(3600);
/// let at_six_utc = Window::time(24 * HOUR).offset(6 * HOUR).emit_empty();
/// let soon_or_full = Window::after_first(HOUR).or_count(10_000).or_bytes(128 << 20);
/// let by_watermark = Window::event_time(HOUR, Late::Keep).idle_timeout(2 * HOUR);
/// ```
///
/// Timers fire even when no message comes. A window that fell due while the sink was down closes
/// when the sink starts. Lengths are whole milliseconds, from 1 ms to 100 years. An offset is fixed,
/// so periods do not follow daylight saving time.
///
/// # Windows that close early
///
/// One period can have several windows, which all have the same start and end. Besides a count, a
/// size and an idle time-out, these close a window early, with [`Cause::Flush`]:
///
/// - The sink stops, unless it has [`no_flush_on_stop`](super::Options::no_flush_on_stop).
/// - The store reaches its disk cap or fills its volume, and no other window waits to be delivered.
/// - The store is opened with another kind of rule, or another length, offset, count or size.
/// - The clock is set back to before the start of a [`time`](Self::time) window.
#[derive(Debug, Clone)]
#[must_use]
pub struct Window {
    pub(super) kind: Kind,
    pub(super) length: Millis,
    offset: Millis,
    count: Option<u64>,
    bytes: Option<u64>,
    max_watermark_lead: Millis,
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

/// Why a window closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The clock or the watermark reached its end.
    Time,
    /// It had its count of messages.
    Count,
    /// It had no message for its idle time-out.
    Idle,
    /// It holds late messages, under [`Late::Keep`].
    Late,
    /// [`flush`](super::Windowed::flush) closed it, or it
    /// [had to close early](Window#windows-that-close-early).
    Flush,
    /// It had its size, from [`Window::or_bytes`].
    Bytes,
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
    /// A batch is stored before its highest watermark is applied. So a message is late only if an
    /// earlier batch has closed its period. The watermark is kept over restarts. A message with no
    /// event time is poison.
    ///
    /// A source may fall silent, and most sources give a MonoVertex no watermark at all. So these
    /// windows always have an [`idle_timeout`](Self::idle_timeout), which is `length` by default. A
    /// window that closes because it is idle makes no message late: the period's next message opens
    /// a new window.
    ///
    /// The store keeps a single watermark. Choose [`Late::Keep`] where many messages will be behind
    /// it:
    ///
    /// - when a replica reads several partitions, because the fastest one sets the watermark;
    /// - with an SQS source, which gives each message its own event time as its watermark.
    pub fn event_time(length: Duration, late: Late) -> Self {
        Self::of(Kind::EventTime(late), length).idle_timeout(length)
    }

    /// Also closes a window when it has this many messages.
    pub fn or_count(mut self, messages: u64) -> Self {
        self.count = Some(messages);
        self
    }

    /// Also closes a window when its messages' values add up to this many bytes. The message that
    /// reaches the limit is still included, so a window can be somewhat larger.
    pub fn or_bytes(mut self, bytes: u64) -> Self {
        self.bytes = Some(bytes);
        self
    }

    /// Ignores, with a warning, a watermark that is further ahead of the clock than `lead`:
    /// 5 minutes by default. Only [`event_time`](Self::event_time) reads watermarks.
    ///
    /// One wrong time would otherwise make every message late until the clock had caught up. A
    /// watermark like that which is already in the store is forgotten.
    pub fn max_watermark_lead(mut self, lead: Duration) -> Self {
        self.max_watermark_lead = millis(lead);
        self
    }

    /// Also closes a window that has had no message for this long, by the clock.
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
    /// only the latest 1,000 periods get one.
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
            bytes: None,
            max_watermark_lead: 300_000,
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
            } else if self.bytes == Some(0) {
                "a window's size must be at least 1 byte"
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

    /// Why a window of this size closes, if it does.
    pub(super) fn filled_by(&self, messages: u64, bytes: u64) -> Option<Cause> {
        if self.count.is_some_and(|limit| messages >= limit) {
            Some(Cause::Count)
        } else {
            self.bytes
                .filter(|&limit| bytes >= limit)
                .map(|_| Cause::Bytes)
        }
    }

    /// The latest time up to which periods can really have closed. A later one comes from a wrong
    /// watermark or a wrong clock.
    pub(super) fn horizon(&self, now: Millis) -> Millis {
        now.saturating_add(match self.kind {
            Kind::EventTime(_) => self.max_watermark_lead,
            _ => 2 * self.length,
        })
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
        let bytes = self
            .bytes
            .map_or(String::new(), |bytes| format!(" {bytes}"));
        format!("{kind} {} {} {count}{bytes}", self.length, self.offset)
    }
}
