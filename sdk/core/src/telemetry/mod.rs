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
//! Whatever the program records with `metrics` 0.24, or with [`count`] and [`gauge`], is served too.
//! Its histograms get buckets for seconds.
//!
//! A `tracing` span of level `INFO` or above that a handler opens is exported under its batch's
//! span, whatever `RUST_LOG` says. To continue a message's trace at the destination, send
//! [`trace_headers`](crate::connector::trace_headers).
//!
//! # Traps
//!
//! - **The engine decides what is traced.** If it has no `OTEL_*` variables of its own, no message
//!   is sampled and the sink makes no span. Spans from outside a batch are never exported.
//! - A pod's containers share their ports, so a fallback sink needs another `METRICS_LISTEN` than
//!   the primary.

pub(crate) mod delivery;
pub(crate) mod fault;
pub(crate) mod log;
pub(crate) mod metrics;
pub(crate) mod propagation;
#[cfg(feature = "telemetry")]
mod setup;
#[cfg_attr(not(feature = "otlp"), path = "no_spans.rs")]
mod spans;

#[cfg(feature = "telemetry")]
pub use setup::{InitError, Telemetry, init};
// Other modules use those that their features need.
#[allow(unused_imports)]
pub(crate) use {
    log::warn_throttled,
    metrics::{count, gauge, sample},
    spans::MessageSpans,
};
