use crate::export::trace_one;
use crate::receiver::Receiver;
use crate::subject::{Subject, listen};

#[tokio::test]
async fn a_bad_value_of_our_own_stops_the_sink_and_names_its_variable() {
    let (_listener, taken) = listen();
    for (name, value, advice) in [
        ("RUST_LOG", "udsink=loud", "warn,udsink=debug"),
        ("RUST_LOG", "WARNING", "warn,udsink=debug"),
        ("LOG_FORMAT", "yaml", "one of text, json"),
        ("METRICS_LISTEN", "9090", "such as 0.0.0.0:9090"),
        ("METRICS_LISTEN", &taken, "give each sink its own"),
    ] {
        let log = Subject::refusal(&[(name, value)]).await;
        assert!(log.contains(&format!("Error: {name}: ")), "{log}");
        assert!(log.contains(advice), "{log}");
    }
}

fn warns_of(log: &str, name: &str) -> bool {
    (log.lines()).any(|line| line.contains("WARN") && line.contains(name))
}

#[tokio::test]
async fn an_unsupported_otel_value_is_a_warning_and_traces_go_on() {
    for (name, value) in [
        ("OTEL_SDK_DISABLED", "yes"),
        ("OTEL_TRACES_EXPORTER", "otlp,console"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "0"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd"),
        ("OTEL_TRACES_SAMPLER", "xray"),
        ("OTEL_SPAN_LINK_COUNT_LIMIT", "all"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "99999999999999"),
        ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "0"),
    ] {
        let receiver = Receiver::start(None).await;
        let log = trace_one(&[
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url),
            (name, value),
        ])
        .await;
        assert!(warns_of(&log, name), "{name}: {log}");
        assert_eq!(receiver.named("message").len(), 1, "{name}: {log}");
    }
}

#[tokio::test]
async fn a_grpc_endpoint_needs_no_scheme() {
    let receiver = Receiver::start(None).await;
    let log = trace_one(&[
        (
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            &receiver.url["http://".len()..],
        ),
        ("OTEL_EXPORTER_OTLP_INSECURE", "true"),
    ])
    .await;
    assert_eq!(receiver.named("message").len(), 1, "{log}");
}

#[tokio::test]
async fn traces_that_cannot_be_set_up_are_off_and_the_sink_runs() {
    let (_collector, address) = listen();
    let endpoint = format!("https://{address}");
    let not_pem = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    for (name, value, advice) in [
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "s3cret word", "a URL"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "s3cret", "a PEM file"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", not_pem, "PEM format"),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "s3cret", "set both"),
    ] {
        let log = trace_one(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint), (name, value)]).await;
        assert!(
            warns_of(&log, &format!("traces are off: {name}: ")),
            "{log}"
        );
        assert!(log.contains(advice) && !log.contains("s3cret"), "{log}");
    }
}

#[tokio::test]
async fn a_second_call_is_an_error() {
    let log = Subject::refusal(&[("INIT_TWICE", "1")]).await;
    assert!(log.contains("already has a logger"), "{log}");
}
