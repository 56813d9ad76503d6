//! Logs that cannot flood, and metrics that cost nothing without their feature.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// Like `tracing::warn!`, within a [`Throttle`] for each place of use. The next line to get
/// through says how many were `suppressed`.
macro_rules! warn_throttled {
    ($($line:tt)*) => {{
        static THROTTLE: $crate::telemetry::Throttle = $crate::telemetry::Throttle::new();
        if let Some(suppressed) = THROTTLE.admit(std::time::Instant::now()) {
            tracing::warn!(suppressed = (suppressed > 0).then_some(suppressed), $($line)*);
        }
    }};
}
pub(crate) use warn_throttled;

/// Admits ten lines in ten seconds.
pub(crate) struct Throttle(Mutex<Period>);

struct Period {
    start: Option<Instant>,
    lines: u64,
}

impl Throttle {
    const LINES: u64 = 10;
    const PERIOD: Duration = Duration::from_secs(10);

    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Period {
            start: None,
            lines: 0,
        }))
    }

    /// If a line may be logged, how many were refused since the last.
    pub(crate) fn admit(&self, now: Instant) -> Option<u64> {
        let mut period = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut suppressed = 0;
        if period.start.is_none_or(|start| now - start >= Self::PERIOD) {
            suppressed = period.lines.saturating_sub(Self::LINES);
            (period.start, period.lines) = (Some(now), 0);
        }
        period.lines += 1;
        (period.lines <= Self::LINES).then_some(suppressed)
    }
}

type Labels<'a> = &'a [(&'static str, &'static str)];

/// Adds to a counter.
#[cfg_attr(not(feature = "metrics"), allow(unused_variables))]
pub(crate) fn count(name: &'static str, labels: Labels<'_>, by: usize) {
    #[cfg(feature = "metrics")]
    if by > 0 {
        metrics::counter!(name, labels).increment(by as u64);
    }
}

/// Adds a sample to a histogram.
#[cfg_attr(not(feature = "metrics"), allow(unused_variables))]
pub(crate) fn sample(name: &'static str, value: f64) {
    #[cfg(feature = "metrics")]
    metrics::histogram!(name).record(value);
}

/// At most `len` bytes from the start of `text`.
pub(crate) fn shorten(text: &str, len: usize) -> &str {
    (0..=len.min(text.len()))
        .rev()
        .find_map(|end| text.get(..end))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_and_then_counted() {
        let (throttle, start) = (Throttle::new(), Instant::now());
        let admitted = (0..1000).filter_map(|_| throttle.admit(start));
        assert_eq!(admitted.collect::<Vec<_>>(), [0; 10]);
        assert_eq!(throttle.admit(start + Throttle::PERIOD), Some(990));
        assert_eq!(throttle.admit(start + Throttle::PERIOD), Some(0));
    }

    #[test]
    fn text_is_shortened_between_characters() {
        assert_eq!(shorten("aéb", 2), "a");
        assert_eq!(shorten("aéb", 9), "aéb");
    }
}
