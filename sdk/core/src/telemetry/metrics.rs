//! Metrics that cost nothing without their feature.

#![cfg_attr(not(feature = "metrics"), allow(unused_variables))]

/// Adds to a counter of the `metrics` facade. Without the feature `metrics` it does nothing.
///
/// ```
/// udsink::connector::count("shop_rows_total", &[("table", "orders")], 500);
/// ```
#[inline]
pub fn count(name: &'static str, labels: &[(&'static str, &str)], by: usize) {
    #[cfg(feature = "metrics")]
    if by > 0 {
        metrics::counter!(name, owned(labels)).increment(by as u64);
    }
}

/// Sets a gauge of the `metrics` facade. Without the feature `metrics` it does nothing.
///
/// ```
/// udsink::connector::gauge("shop_connections", &[], 4.0);
/// ```
#[inline]
pub fn gauge(name: &'static str, labels: &[(&'static str, &str)], value: f64) {
    #[cfg(feature = "metrics")]
    metrics::gauge!(name, owned(labels)).set(value);
}

/// Adds a sample to a histogram.
pub(crate) fn sample(name: &'static str, value: f64) {
    #[cfg(feature = "metrics")]
    metrics::histogram!(name).record(value);
}

#[cfg(feature = "metrics")]
fn owned(labels: &[(&'static str, &str)]) -> Vec<metrics::Label> {
    let label = |&(name, value): &(_, &str)| metrics::Label::new(name, value.to_owned());
    labels.iter().map(label).collect()
}
