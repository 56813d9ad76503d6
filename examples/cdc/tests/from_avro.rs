//! example-cdc, on events in Avro.

use serde_json::{Value, json};
use udsink_testkit::registry::Registry;
use udsink_testkit::{Example, Mock};

const AVRO: &str = include_str!("../../../connectors/cdc/tests/data/avro.jsonl");
const JSON: &str = include_str!("../../../connectors/cdc/tests/data/schema.jsonl");

/// Each event's status, and the lines that the server got.
fn run(records: impl Iterator<Item = Value>, registry: &str) -> (String, Vec<String>) {
    let server = Mock::start(async |request| {
        let items = vec![json!({"index": {"status": 201}}); request.text().lines().count() / 2];
        json!({"items": items}).to_string()
    });
    let input = tempfile::NamedTempFile::new().unwrap();
    let lines = String::from_iter(records.map(|record| format!("{record}\n")));
    std::fs::write(&input, lines).unwrap();
    let sink = Example {
        binary: env!("CARGO_BIN_EXE_example-cdc"),
        env: &[
            ("SEARCH_URL", &server.url("")),
            ("SCHEMA_REGISTRY_URL", registry),
            ("NO_PROXY", "*"),
        ],
    };
    let statuses = sink
        .run(&input, &["--batch-size", "1"])
        .statuses()
        .join(" ");
    let mut requests = server.received();
    requests.retain(|request| request.uri.path() == "/_bulk");
    (
        statuses,
        requests.iter().map(|it| it.text().to_owned()).collect(),
    )
}

#[test]
fn the_documents_are_those_of_the_same_events_in_json() {
    let records = |lines: &'static str| lines.lines().map(|line| line.parse::<Value>().unwrap());
    // As from a Debezium whose keys are JSON.
    let with_keys = records(AVRO).zip(records(JSON)).map(|(mut avro, json)| {
        if let Some(keys) = json.get("keys") {
            avro["keys"] = keys.clone();
        }
        avro
    });
    let registry = Registry::of_debezium().start();
    let from_avro = run(with_keys, &registry.url(""));
    let from_json = run(records(JSON), "");

    assert_eq!(from_avro.0, from_json.0);
    assert!(from_avro.1.concat().contains(r#""total":12.50"#));
    assert_eq!(parsed(&from_avro.1), parsed(&from_json.1));
}

fn parsed(requests: &[String]) -> Vec<Value> {
    // The stage always writes a time's fraction.
    let lines = requests.concat().replace(".000000\"", "\"");
    lines.lines().map(|line| line.parse().unwrap()).collect()
}
