//! A span for each sampled message, to which its batch's span links.
//!
//! A message's span belongs to the engine's trace, and no code runs inside it, so it is made with
//! OpenTelemetry directly. The batch's span is the server's `tracing` span, which handlers run in.

use std::collections::HashMap;
use std::sync::LazyLock;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanContext, SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, Span};
use parking_lot::{Mutex, MutexGuard};
use tracing::subscriber::Interest;
use tracing::{Level, Metadata};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::Registry;
use tracing_subscriber::filter::DynFilterFn;
use tracing_subscriber::layer::{self, Filter};
use tracing_subscriber::registry::LookupSpan;
use udsink_core::__private::{self as hook, MessageSpans};
use udsink_core::connector::truncate;
use udsink_core::{Datum, Outcome, ResponseType};

/// The longest id or reason in a span, so that the exporter's queue is bounded in bytes too.
const TEXT_LEN: usize = 1 << 10;

/// The engine's `traceparent` and the id: one message of a source can become several.
type Key = (String, String);

/// Has the server start a span for each sampled message.
pub(super) fn enable(tracer: SdkTracer) {
    hook::TRACER.get_or_init(|| Box::new(MessageTracer(tracer)));
}

struct MessageTracer(SdkTracer);

impl hook::Tracer for MessageTracer {
    fn start(&self, datums: &[Datum]) -> Box<dyn MessageSpans> {
        let batch = tracing::Span::current();
        let mut spans = Vec::new();
        for message in datums.iter().filter_map(|datum| start(&self.0, datum)) {
            batch.add_link(message.span.span_context().clone());
            spans.push(message);
        }
        if !spans.is_empty() {
            mark_sampled(&batch);
        }
        Box::new(BatchSpans(spans))
    }

    fn trace_parent(&self, datum: &Datum) -> Option<String> {
        let key = key(datum)?;
        let span = open_spans().get(&key)?.clone();
        Some(format!("00-{}-{}-01", span.trace_id(), span.span_id()))
    }
}

struct BatchSpans(Vec<MessageSpan>);

struct MessageSpan {
    key: Key,
    span: Span,
    is_answered: bool,
}

impl MessageSpans for BatchSpans {
    fn end(&mut self, results: &[(&[u8], Outcome)]) {
        if self.0.is_empty() {
            return;
        }
        let results: HashMap<_, _> = results.iter().map(|(id, result)| (*id, result)).collect();
        for mut message in self.0.drain(..) {
            if let Some(outcome) = results.get(message.key.1.as_bytes()) {
                message.answer(outcome);
            }
        }
    }
}

impl MessageSpan {
    fn answer(&mut self, outcome: &Outcome) {
        let (status, is_stored) = match outcome.response_type() {
            ResponseType::Success => ("success", true),
            ResponseType::OnSuccess => ("on_success", true),
            ResponseType::Serve => ("serve", true),
            ResponseType::Failure => ("failure", false),
            ResponseType::FallBack => ("fallback", false),
            ResponseType::Nack => ("nack", false),
        };
        self.is_answered = true;
        let attribute = KeyValue::new("udsink.status", status);
        self.span.set_attribute(attribute);
        if !is_stored {
            // The text of a fallback's or a nack's reason may quote the payload.
            let reason = outcome.error().or(outcome.reason_kind());
            let reason = truncate(reason.unwrap_or(status), TEXT_LEN);
            self.span.set_status(Status::error(reason.to_owned()));
        }
    }
}

fn start(tracer: &SdkTracer, datum: &Datum) -> Option<MessageSpan> {
    let key = key(datum)?;
    let state = datum.trace_state().filter(|state| state.len() <= TEXT_LEN);
    let headers = HashMap::from([
        ("traceparent".into(), key.0.clone()),
        ("tracestate".into(), state.unwrap_or_default().into()),
    ]);
    let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
    if !parent.span().span_context().is_sampled() {
        return None;
    }
    let id = truncate(&key.1, TEXT_LEN).to_owned();
    let mut attributes = vec![KeyValue::new("messaging.message.id", id)];
    if let Some(count) = datum.retry_count() {
        attributes.push(KeyValue::new("udsink.retry_count", i64::from(count)));
    }
    let span = tracer
        .span_builder("message")
        .with_kind(SpanKind::Consumer)
        .with_attributes(attributes)
        .start_with_context(tracer, &parent);
    // `OTEL_TRACES_SAMPLER` may want fewer than the engine.
    if !span.is_recording() {
        return None;
    }
    open_spans().insert(key.clone(), span.span_context().clone());
    Some(MessageSpan {
        key,
        span,
        is_answered: false,
    })
}

impl Drop for MessageSpan {
    fn drop(&mut self) {
        if !self.is_answered {
            let reason = "the stream ended before the message had a result";
            self.span.set_status(Status::error(reason));
        }
        let mut open = open_spans();
        // Another stream may have been sent the same message since.
        if open.get(&self.key) == Some(self.span.span_context()) {
            open.remove(&self.key);
        }
    }
}

fn key(datum: &Datum) -> Option<Key> {
    let parent = datum.trace_parent().filter(|_| datum.is_sampled())?;
    Some((parent.to_owned(), datum.id().to_owned()))
}

/// Kept beside the messages and not in them, so that an untraced `Datum` is no larger.
fn open_spans() -> MutexGuard<'static, HashMap<Key, SpanContext>> {
    static OPEN: LazyLock<Mutex<HashMap<Key, SpanContext>>> = LazyLock::new(Mutex::default);
    OPEN.lock()
}

/// On the span of a batch that has a sampled message.
struct Sampled;

fn mark_sampled(batch: &tracing::Span) {
    batch.with_subscriber(|(id, subscriber)| {
        let span = subscriber.downcast_ref::<Registry>()?.span(id)?;
        span.extensions_mut().replace(Sampled)
    });
}

/// Passes each batch's span, and other spans only within a batch that has a sampled message.
pub(super) fn filter() -> impl Filter<Registry> + Send + Sync {
    fn is_candidate(metadata: &Metadata<'_>) -> bool {
        metadata.is_span() && *metadata.level() <= Level::INFO
    }
    let is_enabled = |metadata: &Metadata<'_>, context: &layer::Context<'_, Registry>| {
        let is_batch =
            metadata.name() == "batch" && metadata.target().starts_with("udsink_core::server");
        is_candidate(metadata) && (is_batch || is_within_sampled_batch(context))
    };
    DynFilterFn::new(is_enabled)
        .with_max_level_hint(Level::INFO)
        .with_callsite_filter(|metadata| {
            if is_candidate(metadata) {
                Interest::sometimes()
            } else {
                Interest::never()
            }
        })
}

fn is_within_sampled_batch(context: &layer::Context<'_, Registry>) -> bool {
    let Some(current) = context.lookup_current() else {
        return false;
    };
    let mut scope = current.scope();
    scope.any(|span| span.extensions().get::<Sampled>().is_some())
}
