//! The recorder and the subscriber are global, so this has a process to itself.
#![cfg(feature = "metrics")]

use std::collections::BTreeMap;

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use udsink::testing::request;
use udsink::{Datum, Item, Router, Server, ServerExtras, Unmatched, convert};
use udsink_proto::engine::Connection;

#[tokio::test]
async fn a_batch_has_a_span_and_is_counted() {
    let recorder = DebuggingRecorder::new();
    let metrics = recorder.snapshotter();
    recorder.install().unwrap();
    let log = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt()
        .with_ansi(false)
        .with_writer(log.reopen().unwrap())
        .init();

    let numbers = udsink::each(convert::i64, async |item: Item<i64>| match item.value {
        0 => Err("down".into()),
        _ => Ok(()),
    });
    let router = Router::new(Unmatched::Drop)
        .route_if(|datum| !datum.value().is_empty(), numbers.no_retry());
    let dir = tempfile::tempdir().unwrap();
    let server = Server::new(router).with_socket_file(dir.path().join("sock"));
    let engine = async {
        let mut stream = Connection::open(dir.path().join("sock"))
            .await
            .unwrap()
            .stream()
            .await
            .unwrap();
        let batch = [
            request("0"),
            request("1").retry_count(2),
            request("x").id("bad"),
            request(""),
        ];
        let wire =
            batch.map(|request| prost::Message::decode(Datum::from(request).encoded()).unwrap());
        stream.exchange(wire.into()).await.unwrap();
    };
    server
        .with_server_info_file(dir.path().join("info"))
        .start_until(engine)
        .await
        .unwrap();

    let found = metrics
        .snapshot()
        .into_vec()
        .into_iter()
        .map(|(key, _, _, value)| {
            let labels: String = key
                .key()
                .labels()
                .map(|label| format!(" {}", label.value()))
                .collect();
            let value = match value {
                DebugValue::Counter(count) => count as f64,
                DebugValue::Histogram(samples) => samples.iter().map(|sample| sample.0).sum(),
                DebugValue::Gauge(level) => level.0,
            };
            (format!("{}{labels}", key.key().name()), value)
        });
    let mut found: BTreeMap<_, _> = found.collect();
    assert!(found.remove("udsink_batch_duration_seconds").unwrap() > 0.0);
    assert!(found.remove("udsink_call_duration_seconds sink-1").unwrap() > 0.0);
    let expected = [
        ("udsink_batch_size", 4.0),
        ("udsink_breaker_open sink-1", 0.0),
        ("udsink_calls_in_flight sink-1", 0.0),
        ("udsink_divert_budget_spent sink-1", 0.0),
        ("udsink_messages_total failure", 1.0),
        ("udsink_messages_total fallback", 1.0),
        ("udsink_messages_total success", 2.0),
        ("udsink_poison_total fallback invalid_number", 1.0),
        ("udsink_retries_total", 1.0),
        ("udsink_unmatched_total drop", 1.0),
    ];
    assert_eq!(
        found,
        expected
            .map(|(name, value)| (name.to_owned(), value))
            .into()
    );

    let log = std::fs::read_to_string(log).unwrap();
    let line = log.lines().find(|line| line.contains("poison")).unwrap();
    for part in ["WARN batch", r#"id="bad""#, "invalid_number"] {
        assert!(line.contains(part), "{line}");
    }
    assert!(!log.contains("not a 64-bit integer"), "{log}");
}
