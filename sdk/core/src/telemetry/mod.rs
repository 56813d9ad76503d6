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
//! #[tokio::main]
//! async fn main() -> Result<(), BoxError> {
//!     let _telemetry = udsink::telemetry::init()?;
//!     let sink = udsink::each(convert::i64, async |item: Item<i64>| {
//!         tracing::info!(number = item.value, "received");
//!         Ok(())
//!     });
//!     Server::new(sink).start().await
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
//! | `OTEL_EXPORTER_OTLP_ENDPOINT` | where traces go, with the feature `otlp` | no traces |
//!
//! The manual's page on operating a sink has the other `OTEL_*` variables, every metric, and alerts.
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
