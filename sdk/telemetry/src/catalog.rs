//! Every metric of the SDK. A test holds this list to the source and to the manual.

pub(super) struct Metric {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    pub(super) help: &'static str,
}

type Labels = &'static [(&'static str, &'static str)];

pub(super) enum Kind {
    /// With the series that are shown from the start. `increase()` misses the first event of a
    /// series that appears with it, so those that alerts watch start at 0.
    Counter(&'static [Labels]),
    Gauge,
    /// With its buckets, unless it measures seconds.
    Histogram(Option<&'static [f64]>),
}

const fn metric(name: &'static str, kind: Kind, help: &'static str) -> Metric {
    Metric { name, kind, help }
}

const COUNTER: Kind = Kind::Counter(&[]);
const SIZES: &[f64] = &[
    1.0, 2.0, 5.0, 10.0, 25.0, 50.0, 100.0, 250.0, 500.0, 1000.0, 2500.0, 5000.0, 10000.0,
];

pub(super) const METRICS: &[Metric] = &[
    metric(
        "udsink_info",
        Kind::Gauge,
        "Always 1. Its labels say which sink this is, and the SDK's version.",
    ),
    metric(
        "udsink_messages_total",
        Kind::Counter(&[
            &[("status", "success")],
            &[("status", "failure")],
            &[("status", "fallback")],
        ]),
        "Results sent to the engine, by status.",
    ),
    metric(
        "udsink_retries_total",
        COUNTER,
        "Messages that the engine sent as retries.",
    ),
    metric(
        "udsink_batch_size",
        Kind::Histogram(Some(SIZES)),
        "Messages in a batch.",
    ),
    metric(
        "udsink_batch_duration_seconds",
        Kind::Histogram(None),
        "Time from a batch's first message to its results.",
    ),
    metric(
        "udsink_poison_total",
        COUNTER,
        "Messages that can never be stored, by their kind and by what was done with them.",
    ),
    metric(
        "udsink_divert_budget_spent",
        Kind::Gauge,
        "Destinations whose poison fails, because too much was diverted with nothing stored.",
    ),
    metric(
        "udsink_skipped_total",
        COUNTER,
        "Messages that needed no write, and were acknowledged without one.",
    ),
    metric(
        "udsink_unmatched_total",
        COUNTER,
        "Messages that no route matched, by what was done with them.",
    ),
    metric(
        "udsink_best_effort_missed_total",
        COUNTER,
        "Messages that a best-effort branch missed.",
    ),
    metric(
        "udsink_concurrency_limit",
        Kind::Gauge,
        "Calls to the destination that may run at once.",
    ),
    metric(
        "udsink_calls_in_flight",
        Kind::Gauge,
        "Calls to the destination that are under way.",
    ),
    metric(
        "udsink_call_duration_seconds",
        Kind::Histogram(None),
        "Time that a call to the destination took, whatever its result.",
    ),
    metric(
        "udsink_breaker_open",
        Kind::Gauge,
        "Destinations that are taken to be down, and are only probed.",
    ),
    metric(
        "udsink_delivery_retries_total",
        COUNTER,
        "Messages that the sink itself tried again.",
    ),
    metric(
        "udsink_throttled_total",
        COUNTER,
        "Calls that the destination answered with a request to slow down.",
    ),
    metric(
        "udsink_cdc_outdated_total",
        COUNTER,
        "Changes that were ignored, because the destination has a newer one for their row.",
    ),
    metric(
        "udsink_files_torn_total",
        COUNTER,
        "Half-written records that were cut from the end of a file.",
    ),
    metric(
        "udsink_sse_missed_total",
        COUNTER,
        "Events that slow clients missed.",
    ),
    metric(
        "udsink_window_messages_total",
        Kind::Counter(&[&[("result", "late_dropped")]]),
        "Messages offered to windows, by what became of them.",
    ),
    metric(
        "udsink_windows_total",
        COUNTER,
        "Attempts to deliver a window, by result.",
    ),
    metric(
        "udsink_windows_waiting",
        Kind::Gauge,
        "Closed windows that are not delivered yet.",
    ),
    metric(
        "udsink_window_oldest_waiting_seconds",
        Kind::Gauge,
        "How long ago the first of the waiting windows closed, or 0.",
    ),
    metric(
        "udsink_windows_set_aside",
        Kind::Gauge,
        "Poison windows, which wait for an operator.",
    ),
    metric(
        "udsink_window_disk_bytes",
        Kind::Gauge,
        "Bytes in use in a window store, which its disk cap limits.",
    ),
];
