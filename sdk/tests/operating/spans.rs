//! Which spans there are, and how they hang together.

use std::collections::BTreeSet;

use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use udsink::testing::{Request, request};
use udsink_proto::engine::Stream;

use crate::receiver::{Receiver, attribute, hex};
use crate::subject::{ENGINE_SPAN, Env, Subject, send, trace_parent, traced, until, wire};

async fn start(env: Env<'_>) -> (Receiver, Subject, Stream) {
    let receiver = Receiver::start(None).await;
    let env = [&[("OTEL_EXPORTER_OTLP_ENDPOINT", &*receiver.url)], env].concat();
    let (subject, stream) = Subject::start(&env).await;
    (receiver, subject, stream)
}

/// What a sink has exported of one batch, once it has stopped.
async fn exported(env: Env<'_>, batch: impl IntoIterator<Item = Request>) -> Receiver {
    let (receiver, subject, mut stream) = start(env).await;
    send(&mut stream, batch).await;
    drop(stream);
    subject.stop().await;
    receiver
}

fn error(span: &Span) -> Option<&str> {
    let status = span.status.as_ref()?;
    (status.code() == StatusCode::Error).then_some(&status.message)
}

fn ids(spans: &[Span]) -> BTreeSet<(&[u8], &[u8])> {
    let ids = spans.iter().map(|span| (&*span.trace_id, &*span.span_id));
    ids.collect()
}

fn links(batch: &Span) -> BTreeSet<(&[u8], &[u8])> {
    let links = batch.links.iter();
    links
        .map(|link| (&*link.trace_id, &*link.span_id))
        .collect()
}

#[tokio::test]
async fn a_message_is_the_engines_child_and_its_batch_links_to_it() {
    for sinker in ["drop-in", "each", "batch", "pool"] {
        let batch = [
            traced("ok", 1, "01").retry_count(7),
            traced("ok", 2, "00"),
            traced("poison too old", 3, "01"),
            request("ok").id("untraced"),
            traced("fail no room", 4, "01"),
        ];
        let receiver = exported(&[("SINKER", sinker), ("RUST_LOG", "error")], batch).await;

        let mut messages = receiver.named("message");
        messages.sort_by_key(|span| span.trace_id.clone());
        assert_eq!(messages.len(), 3, "{sinker}: {messages:?}");
        let expected = [(1u128, "success"), (3, "fallback"), (4, "failure")];
        for (span, (trace, status)) in messages.iter().zip(expected) {
            assert_eq!(span.trace_id, trace.to_be_bytes());
            assert_eq!(hex(&span.parent_span_id), ENGINE_SPAN);
            let of = |key| attribute(&span.attributes, key);
            assert_eq!(of("messaging.message.id"), trace.to_string());
            assert_eq!(of("udsink.status"), status, "{sinker}");
        }
        let retries = attribute(&messages[0].attributes, "udsink.retry_count");
        assert_eq!(retries, "7");
        // The official `Response` has no place for a fallback's reason.
        let reason = if sinker == "drop-in" {
            "fallback"
        } else {
            "age"
        };
        assert_eq!(error(&messages[0]), None);
        assert_eq!(error(&messages[1]), Some(reason), "{sinker}");
        assert!(error(&messages[2]).unwrap().contains("no room"), "{sinker}");

        let [batch] = &receiver.named("batch")[..] else {
            panic!("{sinker}: {:?}", receiver.spans());
        };
        assert_eq!(links(batch), ids(&messages));
        assert_eq!(attribute(&batch.attributes, "messages"), "5");
        let writes = receiver.named("write");
        assert_eq!(writes.len(), 5, "{sinker}");
        let is_child = |span: &Span| span.parent_span_id == batch.span_id;
        assert!(writes.iter().all(is_child), "{sinker}");
        assert_eq!(receiver.spans().len(), 9, "{sinker}");
    }
}

#[tokio::test]
async fn a_batch_without_a_sampled_message_makes_no_span() {
    let garbled = request("ok").system_metadata("tracing", "traceparent", "00-x-y-01");
    let batch = || [traced("ok", 1, "00"), request("ok"), garbled.clone()];
    for sampler in ["", "always_on"] {
        let receiver = exported(&[("OTEL_TRACES_SAMPLER", sampler)], batch()).await;
        assert_eq!(receiver.spans(), []);
    }
    let off = [("OTEL_TRACES_SAMPLER", "always_off")];
    assert_eq!(exported(&off, [traced("ok", 1, "01")]).await.spans(), []);
}

#[tokio::test]
async fn a_full_batch_links_to_all_of_its_messages() {
    let receiver = exported(&[], (1..=500).map(|trace| traced("ok", trace, "01"))).await;
    let messages = receiver.named("message");
    assert_eq!(messages.len(), 500);
    assert_eq!(links(&receiver.named("batch")[0]), ids(&messages));
}

#[tokio::test]
async fn a_span_ends_in_error_if_the_stream_does() {
    let (receiver, _subject, mut stream) = start(&[]).await;
    let batch = vec![wire(traced("panic", 1, "01"))];
    stream.exchange(batch).await.unwrap_err();
    drop(stream);
    until("the span", async || !receiver.named("message").is_empty()).await;
    let reason = "the stream ended before the message had a result";
    assert_eq!(error(&receiver.named("message")[0]), Some(reason));
}

async fn headers(stream: &mut Stream) -> Vec<String> {
    let batch = [
        traced("headers", 1, "01").system_metadata("tracing", "tracestate", "a=b"),
        traced("headers", 2, "00").system_metadata("tracing", "tracestate", "two\nlines"),
        request("headers"),
    ];
    let results = send(stream, batch).await.into_iter();
    let served = results.map(|result| String::from_utf8(result.serve_response.unwrap()));
    served.map(Result::unwrap).collect()
}

#[tokio::test]
async fn the_destination_continues_from_the_messages_span() {
    let (receiver, subject, mut stream) = start(&[]).await;
    let headers = headers(&mut stream).await;
    drop(stream);
    subject.stop().await;
    let span = &receiver.named("message")[0];
    assert_eq!(span.trace_state, "a=b");
    let own = format!("00-{}-{}-01 a=b", hex(&span.trace_id), hex(&span.span_id));
    assert_eq!(headers, [own, trace_parent(2, "00"), String::new()]);
}

#[tokio::test]
async fn or_from_the_engines_if_the_sink_exports_none() {
    let (_subject, mut stream) = Subject::start(&[]).await;
    let first = trace_parent(1, "01") + " a=b";
    let expected = [first, trace_parent(2, "00"), String::new()];
    assert_eq!(headers(&mut stream).await, expected);
}
