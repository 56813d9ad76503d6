//! Log lines that cannot flood.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Like `tracing::warn!`, but each use logs at most ten lines in ten seconds.
///
/// A fault that hits every message of every retry would otherwise fill the log. The next line to
/// get through says how many were `suppressed`.
///
/// ```
/// udsink::connector::warn_throttled!(table = "orders", "a row was refused");
/// ```
#[macro_export]
macro_rules! warn_throttled {
    ($($line:tt)*) => {{
        static THROTTLE: $crate::__private::Throttle = $crate::__private::Throttle::new();
        if let Some(suppressed) = THROTTLE.admit(::std::time::Instant::now()) {
            $crate::__private::warn!(suppressed = (suppressed > 0).then_some(suppressed), $($line)*);
        }
    }};
}
pub(crate) use warn_throttled;

/// Admits ten lines in ten seconds.
#[derive(Debug, Default)]
pub struct Throttle(Mutex<Period>);

#[derive(Debug, Default)]
struct Period {
    start: Option<Instant>,
    lines: u64,
}

impl Throttle {
    const LINES: u64 = 10;
    const PERIOD: Duration = Duration::from_secs(10);

    /// One that has admitted nothing yet.
    pub const fn new() -> Self {
        Self(Mutex::new(Period {
            start: None,
            lines: 0,
        }))
    }

    /// If a line may be logged, how many were refused since the last.
    pub fn admit(&self, now: Instant) -> Option<u64> {
        let mut period = self.0.lock();
        let mut suppressed = 0;
        if period.start.is_none_or(|start| now - start >= Self::PERIOD) {
            suppressed = period.lines.saturating_sub(Self::LINES);
            period.start = Some(now);
            period.lines = 0;
        }
        period.lines += 1;
        (period.lines <= Self::LINES).then_some(suppressed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_and_then_counted() {
        let throttle = Throttle::new();
        let start = Instant::now();
        let admitted = (0..1000).filter_map(|_| throttle.admit(start));
        assert_eq!(admitted.collect::<Vec<_>>(), [0; 10]);
        assert_eq!(throttle.admit(start + Throttle::PERIOD), Some(990));
        assert_eq!(throttle.admit(start + Throttle::PERIOD), Some(0));
    }
}
