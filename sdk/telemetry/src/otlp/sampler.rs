//! Which spans are recorded. The engine decides for a message, and the rest follows.

use opentelemetry::trace::{Link, SpanKind, TraceContextExt, TraceId};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::{Config, Sampler, SamplingResult, ShouldSample};

/// Asks the sampler in `OTEL_TRACES_SAMPLER` only about messages. A batch starts a trace of its own,
/// so a ratio would drop most of the batches that sampled messages point to.
#[derive(Debug, Clone)]
pub(super) struct FollowMessages(Box<dyn ShouldSample>);

impl FollowMessages {
    pub(super) fn from_env() -> Self {
        Self(Config::default().sampler)
    }
}

impl ShouldSample for FollowMessages {
    fn should_sample(
        &self,
        parent: Option<&Context>,
        trace_id: TraceId,
        name: &str,
        kind: &SpanKind,
        attributes: &[KeyValue],
        links: &[Link],
    ) -> SamplingResult {
        let span = parent.map(TraceContextExt::span);
        let context = span.as_ref().map(|span| span.span_context());
        let sampler: &dyn ShouldSample = match context.filter(|context| context.is_valid()) {
            Some(context) if context.is_remote() => &*self.0,
            Some(context) if context.is_sampled() => &Sampler::AlwaysOn,
            None if !links.is_empty() => &Sampler::AlwaysOn,
            _ => &Sampler::AlwaysOff,
        };
        sampler.should_sample(parent, trace_id, name, kind, attributes, links)
    }
}
