//! The one call that installs logs, metrics and traces.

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

pub use env::InitError;

use crate::pod::Pod;

/// Sets up logs, metrics and traces, as [the environment](crate::telemetry#variables) says.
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
