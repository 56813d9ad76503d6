//! What the driver tells an operator. A partition's name may be in a log line, never in a label.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::fault::report_fault;
use super::log::warn_throttled;
use super::metrics::{count, gauge};
use crate::text::truncate;

const CAUSE_LEN: usize = 500;

/// One sinker's metrics and log lines.
pub(crate) struct Metrics {
    pub(crate) sink: String,
    /// How many destinations are in an outage.
    pub(crate) outages: usize,
    #[cfg(feature = "metrics")]
    durations: metrics::Histogram,
}

impl Metrics {
    pub(crate) fn new(name: Option<String>) -> Self {
        // Two sinkers under one label would overwrite each other's gauges.
        static UNNAMED: AtomicUsize = AtomicUsize::new(1);
        let sink = name.unwrap_or_else(|| format!("sink-{}", UNNAMED.fetch_add(1, Relaxed)));
        Self {
            #[cfg(feature = "metrics")]
            durations: metrics::histogram!("udsink_call_duration_seconds", "sink" => sink.clone()),
            outages: 0,
            sink,
        }
    }

    pub(crate) fn publish(&self, limit: Option<f64>, in_flight: usize) {
        let labels = [("sink", &*self.sink)];
        if let Some(limit) = limit {
            gauge("udsink_concurrency_limit", &labels, limit);
        }
        gauge("udsink_calls_in_flight", &labels, in_flight as f64);
        gauge("udsink_breaker_open", &labels, self.outages as f64);
    }

    pub(crate) fn retried(&self, messages: usize) {
        let labels = [("sink", &*self.sink)];
        count("udsink_delivery_retries_total", &labels, messages);
    }

    #[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
    pub(crate) fn answered(&self, took: Duration, throttled: usize) {
        #[cfg(feature = "metrics")]
        self.durations.record(took);
        let labels = [("sink", &*self.sink)];
        count("udsink_throttled_total", &labels, throttled.min(1));
    }

    pub(crate) fn outage_began(&mut self, partition: Option<&str>, cause: &str) {
        const TEXT: &str = "the breaker opened: every call fails, so only probes go out";
        self.outages += 1;
        let sink = &self.sink;
        let cause = truncate(cause, CAUSE_LEN);
        let message = if partition.is_some() {
            // Thousands of partitions may fail together.
            warn_throttled!(sink, partition, cause, "{TEXT}");
            format!("every call of {sink} to one of its partitions fails: its log says which")
        } else {
            tracing::error!(sink, cause, "{TEXT}");
            format!("{sink} stores nothing, because every call to its destination fails")
        };
        report_fault("Breaker open", &message, cause);
    }

    pub(crate) fn outage_ended(&mut self, partition: Option<&str>, lasted: Duration) {
        self.outages -= 1;
        let sink = &self.sink;
        let seconds = lasted.as_secs();
        let text = "the breaker closed: the destination answers again";
        tracing::info!(sink, partition, seconds, "{text}");
    }

    pub(crate) fn diverted(&self, partition: &str, messages: usize, cause: &str) {
        let text =
            "a partition is down for longer than `divert_after`, so its messages are diverted";
        let cause = truncate(cause, CAUSE_LEN);
        warn_throttled!(sink = self.sink, partition, messages, cause, "{text}");
    }

    pub(crate) fn handed_back(&self, partition: Option<&str>, messages: usize, cause: &str) {
        let text = "the hold limit ran out, so the engine gets failures";
        let cause = truncate(cause, CAUSE_LEN);
        warn_throttled!(sink = self.sink, partition, messages, cause, "{text}");
    }
}
