use crate::subject::{Subject, listen};

#[tokio::test]
async fn a_bad_value_names_its_variable() {
    let (_collector, taken) = listen();
    let endpoint = format!("https://{taken}");
    let not_pem = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    for (name, value, advice) in [
        ("RUST_LOG", "udsink=loud", "warn,udsink=debug"),
        ("RUST_LOG", "WARNING", "warn,udsink=debug"),
        ("LOG_FORMAT", "yaml", "one of text, json"),
        ("METRICS_LISTEN", "9090", "such as 0.0.0.0:9090"),
        ("METRICS_LISTEN", &taken, "give each sink its own"),
        ("OTEL_SDK_DISABLED", "yes", "one of true, false"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "one of otlp, none"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &taken, "a URL such as"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://", "a URL"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http", "grpc, http/protobuf"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s", "no unit"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd", "gzip, none"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=b,key: s3cret", "entry 2"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "s3cret", "a PEM file"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", not_pem, "PEM format"),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "s3cret", "set both"),
        ("OTEL_RESOURCE_ATTRIBUTES", "prod", "name=value"),
        ("OTEL_TRACES_SAMPLER", "ratio", "parentbased_traceidratio"),
        ("OTEL_TRACES_SAMPLER_ARG", "10%", "from 0 to 1"),
        ("OTEL_SPAN_LINK_COUNT_LIMIT", "all", "from 1 to"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "0", "from 1 to"),
    ] {
        let env = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint), (name, value)];
        let log = Subject::refusal(&env).await;
        assert!(log.contains(&format!("Error: {name}: ")), "{log}");
        assert!(log.contains(advice) && !log.contains("s3cret"), "{log}");
    }
}

#[tokio::test]
async fn empty_headers_for_traces_do_not_silently_hide_the_others() {
    let (_collector, address) = listen();
    let log = Subject::refusal(&[
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{address}")),
        ("OTEL_EXPORTER_OTLP_HEADERS", "key=s3cret"),
        ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", ""),
    ])
    .await;
    assert!(log.contains("unset OTEL_EXPORTER_OTLP_TRACES_HEADERS"));
}

#[tokio::test]
async fn a_second_call_is_an_error() {
    let log = Subject::refusal(&[("INIT_TWICE", "1")]).await;
    assert!(log.contains("already has a logger"), "{log}");
}
