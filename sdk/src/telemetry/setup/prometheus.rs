//! Serves the metrics to Prometheus.

use std::net::{SocketAddr, ToSocketAddrs};

use metrics::Label;
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder};

use super::background::Background;
use super::catalog::{Kind, METRICS};
use super::env::{InitError, var};
use super::identity::Identity;

/// For every histogram without buckets of its own, which would otherwise be a summary that cannot
/// be added up over replicas. It reaches past the 30 s that a pod has to stop.
const SECONDS: &[f64] = &[
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0,
    30.0, 60.0, 120.0,
];

/// Returns the address that it listens on, if one is set.
pub(super) fn install(
    identity: &Identity,
    background: &mut Background,
) -> Result<Option<SocketAddr>, InitError> {
    let Some(var) = var("METRICS_LISTEN")? else {
        return Ok(None);
    };
    let addresses = var.value.trim().to_socket_addrs().ok();
    let address = (addresses.and_then(|mut addresses| addresses.next()))
        .ok_or_else(|| var.expected("an address and a port, such as 0.0.0.0:9090"))?;

    let mut builder = PrometheusBuilder::new().set_buckets(SECONDS);
    for metric in METRICS {
        if let Kind::Histogram(Some(buckets)) = metric.kind {
            let name = Matcher::Full(metric.name.into());
            builder = builder.and_then(|builder| builder.set_buckets_for_metric(name, buckets));
        }
    }
    let builder = builder.map_err(|error| var.error(error))?;
    let runtime = background.handle()?;
    let _entered = runtime.enter();
    let (recorder, listener) = builder
        .with_http_listener(address)
        .build()
        .map_err(|error| {
            var.error(format_args!(
            "cannot listen on {address}: {error}; a pod's containers share their ports, so give \
             each sink its own"
        ))
        })?;
    metrics::set_global_recorder(recorder)
        .map_err(|_| var.error("the program has already installed a recorder of metrics"))?;
    describe(identity);
    runtime.spawn(listener);
    Ok(Some(address))
}

fn describe(identity: &Identity) {
    for metric in METRICS {
        let (name, help) = (metric.name, metric.help);
        match metric.kind {
            Kind::Gauge => metrics::describe_gauge!(name, help),
            Kind::Histogram(_) => metrics::describe_histogram!(name, help),
            Kind::Counter(series) => {
                metrics::describe_counter!(name, help);
                for &labels in series {
                    metrics::counter!(name, labels).increment(0);
                }
            }
        }
    }
    let version = ("version", env!("CARGO_PKG_VERSION").to_owned());
    let labels = identity.iter().cloned().chain([version]);
    let labels: Vec<_> = labels
        .map(|(name, value)| Label::new(name, value))
        .collect();
    metrics::gauge!("udsink_info", labels).set(1);
}
