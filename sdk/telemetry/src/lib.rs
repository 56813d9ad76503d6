//! Logs, metrics and traces, in one call.
//!
//! The SDK reports through the `tracing` and `metrics` facades, and installs nothing by itself. So
//! a program that sets up neither has no log and no metrics. [`init`]
//! installs the usual crates for both, and the operator configures them in the manifest. A program
//! that already has its own subscriber and recorder can keep them, and do without this module.
//!
//! ```no_run
//! use udsink::{BoxError, Item, Server, convert};
//!
//! fn main() -> Result<(), BoxError> {
//!     udsink::run(async {
//!         let _telemetry = udsink::telemetry::init()?;
//!         let sink = udsink::each(convert::i64, async |item: Item<i64>| {
//!             tracing::info!(number = item.value, "received");
//!             Ok(())
//!         });
//!         Server::new(sink).start().await
//!     })
//! }
//! ```
//!
//! # Variables
//!
//! | Variable | Sets | If unset or empty |
//! |---|---|---|
//! | `RUST_LOG` | which lines are logged on stderr, such as `warn,udsink=debug` | `info` |
//! | `LOG_FORMAT` | `text` or `json` | `text` |
//! | `METRICS_LISTEN` | where Prometheus can scrape, such as `0.0.0.0:9090` | no listener |
//! | `OTEL_EXPORTER_OTLP_ENDPOINT` | where traces go, with the feature `otlp`. With gRPC, a URL with no scheme uses TLS, unless `OTEL_EXPORTER_OTLP_INSECURE=true` | no traces |
//! | `OTEL_EXPORTER_OTLP_PROTOCOL` | `grpc` or `http/protobuf` | `http/protobuf` on port 4318, and otherwise `grpc`, as in the engine |
//! | `OTEL_EXPORTER_OTLP_HEADERS` | `name=value,name=value`, percent-encoded | none |
//! | `OTEL_EXPORTER_OTLP_COMPRESSION` | `gzip` or `none` | `none` |
//! | `OTEL_EXPORTER_OTLP_TIMEOUT` | the milliseconds for one export | 10000 |
//! | `OTEL_EXPORTER_OTLP_CERTIFICATE` | a PEM file of authorities to trust | only the public ones |
//! | `OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE`, `OTEL_EXPORTER_OTLP_CLIENT_KEY` | PEM files for mutual TLS | none |
//! | `OTEL_SERVICE_NAME`, `OTEL_RESOURCE_ATTRIBUTES` | the service name and other resource attributes. The sink adds `numaflow.*` and `k8s.*` | the vertex's name |
//! | `OTEL_TRACES_SAMPLER`, `OTEL_TRACES_SAMPLER_ARG` | a sampler that keeps fewer messages than the engine, such as `traceidratio` | all that the engine samples |
//! | `OTEL_BSP_MAX_QUEUE_SIZE`, `OTEL_BSP_MAX_EXPORT_BATCH_SIZE`, `OTEL_BSP_SCHEDULE_DELAY` | the most spans in the queue, the most in one export, and the milliseconds between exports | 2048, 512, 5000 |
//! | `OTEL_SPAN_LINK_COUNT_LIMIT` | the most links on a `batch` span | 1000 |
//! | `OTEL_SDK_DISABLED=true`, `OTEL_TRACES_EXPORTER=none` | no traces | |
//!
//! Each `OTEL_EXPORTER_OTLP_*` variable also has a form `OTEL_EXPORTER_OTLP_TRACES_*`, which takes
//! precedence. The manual's page on operating a sink has every metric, the spans, and alerts.
//!
//! # Your own metrics and spans
//!
//! Whatever the program records with `metrics` 0.24, or with
//! [`count`](udsink_core::connector::count) and [`gauge`](udsink_core::connector::gauge), is served
//! too. Its histograms get buckets for seconds.
//!
//! A `tracing` span of level `INFO` or above that a handler opens is exported under its batch's
//! span, whatever `RUST_LOG` says. To continue a message's trace at the destination, send
//! [`trace_headers`](udsink_core::connector::trace_headers).
//!
//! # Traps
//!
//! - **The engine decides what is traced.** If it has no `OTEL_*` variables of its own, no message
//!   is sampled and the sink makes no span. Spans from outside a batch are never exported.
//! - A pod's containers share their ports, so a fallback sink needs another `METRICS_LISTEN` than
//!   the primary.

mod background;
mod catalog;
mod env;
mod identity;
mod listener;
mod logs;
#[cfg(feature = "otlp")]
mod otlp;
mod prometheus;

use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use udsink_core::Pod;

pub use env::InitError;

/// Sets up logs, metrics and traces, as [the environment](crate#variables) says.
///
/// Call it once, at the top of `main`, and keep what it returns until the end. It needs no runtime.
///
/// ```
/// let _telemetry = udsink::telemetry::init()?;
/// tracing::info!(table = "orders", "connected");
/// # Ok::<_, udsink::BoxError>(())
/// ```
///
/// # Errors
///
/// If `RUST_LOG`, `LOG_FORMAT` or `METRICS_LISTEN` has a bad value, if the metrics' port is taken, or
/// if the program has already installed a `tracing` subscriber or a `metrics` recorder.
///
/// An `OTEL_*` value that cannot be used is only a warning, as OpenTelemetry's specification asks.
pub fn init() -> Result<Telemetry, InitError> {
    let pod = Pod::from_env();
    let identity = identity::of(&pod);
    let mut background = background::Background::default();
    let layers = vec![logs::layer(&identity)?];
    #[cfg(feature = "otlp")]
    let traces = {
        // Traces are a part of the subscriber, so their warnings need another one meanwhile.
        let _logs = tracing::subscriber::set_default(
            tracing_subscriber::registry().with(logs::layer(&identity)?),
        );
        otlp::Traces::from_env(&pod, &mut background)
            .inspect_err(|error| tracing::warn!("traces are off: {error}"))
            .unwrap_or_default()
    };
    #[cfg(feature = "otlp")]
    let layers = Vec::from_iter(layers.into_iter().chain(traces.iter().map(|on| on.layer())));

    let subscriber = tracing_subscriber::registry().with(layers);
    subscriber.try_init().map_err(|_| {
        InitError::new(
            "the program already has a logger: call udsink::telemetry::init once, and install no \
             other",
        )
    })?;
    if let Some(address) = prometheus::install(&identity, &mut background)? {
        tracing::info!(%address, "serving metrics");
    }
    #[cfg(feature = "otlp")]
    traces.iter().for_each(otlp::Traces::start);
    #[cfg(not(feature = "otlp"))]
    for name in [
        "OTEL_EXPORTER_OTLP_ENDPOINT",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    ] {
        if matches!(env::var(name), Ok(Some(_))) {
            tracing::warn!("{name} is set, but traces need udsink's feature `otlp`");
        }
    }
    Ok(Telemetry {
        #[cfg(feature = "otlp")]
        _traces: traces,
    })
}

/// Sends the last spans when it is dropped, and blocks for up to 2 s to do so.
///
/// Bind it to a name: `let _ = init()?` drops it at once, and no span is sent. Logs and metrics go
/// on without it.
#[derive(Debug)]
#[must_use = "traces stop when this is dropped: write `let _telemetry = …`"]
#[non_exhaustive]
pub struct Telemetry {
    #[cfg(feature = "otlp")]
    _traces: Option<otlp::Traces>,
}
