//! How spans get to the collector, and what happens when they cannot.

use udsink_proto::sink::v1::Status;

use crate::receiver::{Receiver, attribute};
use crate::subject::{Env, POD, Subject, free_address, listen, send, traced, until};

/// Has a sink trace one message and stop, and returns its log.
pub(crate) async fn trace_one(env: Env<'_>) -> String {
    // Only the flush at the stop can send anything.
    let env = [env, &[("OTEL_BSP_SCHEDULE_DELAY", "1000000")]].concat();
    let (subject, mut stream) = Subject::start(&env).await;
    send(&mut stream, [traced("ok", 1, "01")]).await;
    drop(stream);
    subject.stop().await
}

#[tokio::test]
async fn the_standard_variables_pick_the_protocol_the_path_and_the_headers() {
    const GRPC: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
    const ALL: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
    const TRACES: &str = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT";
    for (protocol, name, end, path) in [
        ("", ALL, "", GRPC),
        ("GRPC", TRACES, "/", GRPC),
        ("http/protobuf", ALL, "", "/v1/traces"),
        ("http/protobuf", ALL, "/otlp/", "/otlp/v1/traces"),
        ("http/protobuf", TRACES, "/spans", "/spans"),
    ] {
        let receiver = Receiver::start(None).await;
        let log = trace_one(&[
            // A chart leaves what it does not use empty.
            (ALL, ""),
            (TRACES, ""),
            ("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", ""),
            (name, &format!("{}{end}", receiver.url)),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_EXPORTER_OTLP_COMPRESSION", "none"),
            ("OTEL_EXPORTER_OTLP_HEADERS", "a=1, key=Bearer%20s3cret=\n"),
        ])
        .await;
        assert_eq!(receiver.named("message").len(), 1, "{path}: {log}");
        let (found, headers) = receiver.head().unwrap();
        assert_eq!(found, path);
        assert_eq!(headers["key"], "Bearer s3cret=");
        assert!(!log.contains("WARN") && !log.contains("s3cret"), "{log}");
    }
}

#[tokio::test]
async fn the_resource_says_which_sink_it_is() {
    let attributes = ("OTEL_RESOURCE_ATTRIBUTES", "team=a,service.name=listed");
    for (env, service) in [
        (&[][..], "out"),
        (&[attributes], "listed"),
        (&[attributes, ("OTEL_SERVICE_NAME", "named")], "named"),
    ] {
        let receiver = Receiver::start(None).await;
        trace_one(&[POD, &[("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url)], env].concat()).await;
        for (key, value) in [
            ("service.name", service),
            ("numaflow.pipeline", "shop"),
            ("numaflow.replica", "3"),
            ("numaflow.role", "primary"),
            ("k8s.pod.name", "shop-out-3-x"),
        ] {
            assert_eq!(attribute(&receiver.resource(), key), value);
        }
    }
}

#[tokio::test]
async fn traces_can_be_switched_off_with_the_endpoint_left_in() {
    let receiver = Receiver::start(None).await;
    for off in [
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_TRACES_EXPORTER", "none"),
    ] {
        trace_one(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url), off]).await;
        assert_eq!(receiver.head(), None);
    }
}

/// With a time-out of 17 minutes, whatever waited for the collector would fail the test.
#[tokio::test]
async fn a_collector_that_never_answers_holds_up_neither_messages_nor_the_stop() {
    for protocol in ["grpc", "http/protobuf"] {
        let (silent, address) = listen();
        silent.set_nonblocking(true).unwrap();
        let silent = tokio::net::TcpListener::from_std(silent).unwrap();
        let (subject, mut stream) = Subject::start(&[
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{address}")),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_EXPORTER_OTLP_TIMEOUT", "1000000"),
            ("OTEL_BSP_MAX_QUEUE_SIZE", "16"),
        ])
        .await;
        let batch = || (1..=100).map(|trace| traced("ok", trace, "01"));
        send(&mut stream, batch()).await;
        let _held = silent.accept().await.unwrap();
        for _ in 0..10 {
            let results = send(&mut stream, batch()).await;
            assert!(results.iter().all(|one| one.status() == Status::Success));
        }
        drop(stream);
        let log = subject.stop().await;
        assert!(log.contains("spans were lost"), "{log}");
        assert!(log.lines().count() < 20, "{log}");
    }
}

#[tokio::test]
async fn a_collector_that_is_down_is_logged_with_what_to_check() {
    for protocol in ["grpc", "http/protobuf"] {
        let url = format!("http://{}", free_address());
        let (subject, mut stream) = Subject::start(&[
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &url),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_BSP_SCHEDULE_DELAY", "10"),
        ])
        .await;
        let results = send(&mut stream, [traced("ok", 1, "01")]).await;
        assert_eq!(results[0].status(), Status::Success);
        until("the warning", async || subject.log().contains("lost")).await;
        drop(stream);
        let log = subject.stop().await;
        assert!(log.contains("OTEL_EXPORTER_OTLP_ENDPOINT"), "{log}");
        assert!(log.to_lowercase().contains("refused"), "{log}");
    }
}
