//! Sends spans to an OpenTelemetry collector.

mod sampler;
mod settings;
mod spans;
mod transport;

use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::{EnvResourceDetector, TelemetryResourceDetector};
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, SdkTracer, SdkTracerProvider,
};
use tracing_subscriber::Layer;
use udsink_core::Pod;

use super::background::Background;
use super::env::{InitError, var};
use super::identity;
use super::logs::BoxLayer;
use sampler::FollowMessages;
use settings::{Settings, number};
use transport::Transport;

/// What is left of a pod's 30 s, with a margin, after a server that used all of its own time.
const FLUSH: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    is_grpc: bool,
}

impl Traces {
    pub(super) fn from_env(
        pod: &Pod,
        background: &mut Background,
    ) -> Result<Option<Self>, InitError> {
        let Some(settings) = Settings::from_env()? else {
            return Ok(None);
        };
        let queue_len = number(var("OTEL_BSP_MAX_QUEUE_SIZE")?, 2048);
        let batch_len = number(var("OTEL_BSP_MAX_EXPORT_BATCH_SIZE")?, 512);
        let delay = number(var("OTEL_BSP_SCHEDULE_DELAY")?, 5000);
        let batches = BatchConfigBuilder::default()
            .with_max_queue_size(queue_len as usize)
            .with_max_export_batch_size(batch_len as usize)
            .with_scheduled_delay(Duration::from_millis(delay.into()));
        let transport = Transport::new(&settings, background.handle()?)?;
        let processor = BatchSpanProcessor::builder(transport).with_batch_config(batches.build());
        let provider = SdkTracerProvider::builder()
            .with_resource(resource(pod)?)
            .with_span_processor(processor.build())
            .with_sampler(FollowMessages::from_env())
            // The usual 128 is too few for the engine's batches of 500.
            .with_max_links_per_span(number(var("OTEL_SPAN_LINK_COUNT_LIMIT")?, 1000))
            .build();
        let scope = InstrumentationScope::builder("udsink").with_version(env!("CARGO_PKG_VERSION"));
        Ok(Some(Self {
            tracer: provider.tracer_with_scope(scope.build()),
            provider,
            is_grpc: settings.is_grpc,
        }))
    }

    /// Exports the batch's `tracing` span, and those that handlers open within it.
    pub(super) fn layer(&self) -> BoxLayer {
        tracing_opentelemetry::layer()
            .with_tracer(self.tracer.clone())
            // Otherwise a batch would be sampled when it is entered, before it has its links.
            .with_context_activation(false)
            .with_threads(false)
            .with_filter(spans::filter())
            .boxed()
    }

    /// Has the server start a span for each sampled message.
    pub(super) fn start(&self) {
        spans::enable(self.tracer.clone());
        let protocol = if self.is_grpc {
            "grpc"
        } else {
            "http/protobuf"
        };
        tracing::info!(protocol, "sending traces");
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        if let Err(cause) = self.provider.shutdown_with_timeout(FLUSH) {
            tracing::warn!(%cause, "the last spans were lost: check the collector");
        }
    }
}

/// What the variables say wins over what the pod does.
fn resource(pod: &Pod) -> Result<Resource, InitError> {
    let mut resource =
        Resource::builder_empty().with_service_name(pod.vertex.clone().unwrap_or("udsink".into()));
    for (name, value) in identity::of(pod) {
        resource = resource.with_attribute(KeyValue::new(format!("numaflow.{name}"), value));
    }
    if let Some(namespace) = &pod.namespace {
        resource = resource.with_attribute(KeyValue::new("k8s.namespace.name", namespace.clone()));
    }
    if let Some(name) = &pod.name {
        resource = resource.with_attribute(KeyValue::new("k8s.pod.name", name.clone()));
    }
    resource = resource
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_detector(Box::new(EnvResourceDetector::new()));
    if let Some(name) = var("OTEL_SERVICE_NAME")? {
        resource = resource.with_service_name(name.value);
    }
    Ok(resource.build())
}
