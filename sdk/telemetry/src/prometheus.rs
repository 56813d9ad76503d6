//! Serves the metrics to Prometheus.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use tokio::net::TcpListener;

use super::background::Background;
use super::catalog::{Kind, METRICS, Metric};
use super::env::{InitError, var};
use super::identity::Identity;
use super::listener;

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
    let address = addresses
        .and_then(|mut addresses| addresses.next())
        .ok_or_else(|| var.expected("an address and a port, such as 0.0.0.0:9090"))?;

    let mut builder = PrometheusBuilder::new().set_buckets(SECONDS);
    for metric in METRICS {
        if let Kind::Histogram(Some(buckets)) = metric.kind {
            let name = Matcher::Full(metric.name.into());
            builder = builder.and_then(|builder| builder.set_buckets_for_metric(name, buckets));
        }
    }
    let recorder = builder.map_err(|error| var.error(error))?.build_recorder();
    let runtime = background.handle()?;
    let _entered = runtime.enter();
    let listener = bind(address).map_err(|error| {
        var.error(format_args!(
            "cannot listen on {address}: {error}; a pod's containers share their ports, so give \
             each sink its own"
        ))
    })?;
    let address = listener.local_addr().unwrap_or(address);
    let metrics = recorder.handle();
    metrics::set_global_recorder(recorder)
        .map_err(|_| var.error("the program has already installed a recorder of metrics"))?;
    describe(identity);
    runtime.spawn(keep_up(metrics.clone()));
    runtime.spawn(listener::serve(listener, metrics));
    Ok(Some(address))
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// Moves histograms' samples into their buckets. If nobody scrapes, they would pile up otherwise.
async fn keep_up(metrics: PrometheusHandle) {
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        metrics.run_upkeep();
    }
}

fn describe(identity: &Identity) {
    for &Metric {
        name,
        ref kind,
        help,
    } in METRICS
    {
        match *kind {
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
    let labels = [identity, &[version]].concat();
    metrics::gauge!("udsink_info", &labels).set(1);
}
