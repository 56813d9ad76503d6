//! What the driver tells an operator.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::telemetry::fault::report_fault;
use crate::telemetry::{count, gauge, warn_throttled};
use crate::text::truncate;

const CAUSE_LEN: usize = 500;

/// One sinker's metrics and log lines.
#[derive(Debug)]
pub(super) struct Metrics {
    sink: String,
}

impl Metrics {
    pub(super) fn new(name: Option<String>) -> Self {
        // Two sinkers under one label would overwrite each other's gauges.
        static UNNAMED: AtomicUsize = AtomicUsize::new(1);
        let numbered = || format!("sink-{}", UNNAMED.fetch_add(1, Ordering::Relaxed));
        Self {
            sink: name.unwrap_or_else(numbered),
        }
    }

    pub(super) fn gauges(&self, limit: Option<usize>, in_flight: usize, is_open: bool) {
        let labels = [("sink", &*self.sink)];
        if let Some(limit) = limit {
            gauge("udsink_concurrency_limit", &labels, limit as f64);
        }
        gauge("udsink_calls_in_flight", &labels, in_flight as f64);
        gauge("udsink_breaker_open", &labels, f64::from(is_open));
    }

    pub(super) fn retried(&self, messages: usize) {
        count(
            "udsink_delivery_retries_total",
            &[("sink", &self.sink)],
            messages,
        );
    }

    pub(super) fn throttled(&self) {
        count("udsink_throttled_total", &[("sink", &self.sink)], 1);
    }

    pub(super) fn breaker_opened(&self, cause: &str) {
        let (sink, cause) = (&self.sink, truncate(cause, CAUSE_LEN));
        tracing::error!(
            sink,
            cause,
            "the breaker opened: every call fails, so only probes go out"
        );
        let message = format!("{sink} stores nothing, because every call to its destination fails");
        report_fault("Breaker open", &message, cause);
    }

    pub(super) fn breaker_closed(&self, open_for: Duration) {
        let (sink, seconds) = (&self.sink, open_for.as_secs());
        tracing::info!(
            sink,
            seconds,
            "the breaker closed: the destination answers again"
        );
    }

    pub(super) fn gave_up(&self, messages: usize, cause: &str) {
        let (sink, cause) = (&self.sink, truncate(cause, CAUSE_LEN));
        warn_throttled!(
            sink,
            messages,
            cause,
            "the hold limit ran out, so the engine gets failures"
        );
    }
}
