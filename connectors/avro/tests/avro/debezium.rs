//! The events of a real Debezium, which were recorded both as Avro and as JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use udsink::ResponseType::Success;
use udsink_testkit::registry::Registry;

use crate::support::Pipeline;

const AVRO: &str = include_str!("../../../cdc/tests/data/avro.jsonl");
const JSON: &str = include_str!("../../../cdc/tests/data/plain.jsonl");

fn records(lines: &str) -> impl Iterator<Item = Value> {
    lines.lines().map(|line| line.parse().unwrap())
}

pub(crate) fn recorded_avro() -> Vec<Vec<u8>> {
    let value =
        |record: Value| BASE64_STANDARD.decode(record["value_base64"].as_str().unwrap_or(""));
    records(AVRO).map(|record| value(record).unwrap()).collect()
}

#[tokio::test]
async fn the_rows_are_those_of_the_json_converter_with_their_types_decoded() {
    let pipeline = Pipeline::new(Registry::of_debezium().start());
    assert_eq!(pipeline.send(recorded_avro()).await.types(), [Success; 26]);
    assert_eq!(pipeline.asked().len(), 4);
    let stored = pipeline.stored.take();

    for (decoded, record) in stored.iter().zip(records(JSON)) {
        let expected = &record["value"];
        if !expected.is_object() {
            assert_eq!(decoded, "", "a tombstone stays empty");
            continue;
        }
        let decoded: Value = decoded.parse().unwrap();
        assert_eq!(decoded["op"], expected["op"]);
        for side in ["before", "after"] {
            assert_eq!(
                without_logical_types(&decoded[side]),
                without_logical_types(&expected[side])
            );
        }
    }
    let all = stored.concat();
    for column in [
        r#""born":"1990-02-28""#,
        r#""born":"1969-12-31""#,
        r#""total":12.50,"#,
        r#""total":0.01,"#,
        r#""placed":"2026-10-25T02:30:00.000001""#,
    ] {
        assert!(all.contains(column), "{column}");
    }
}

fn without_logical_types(row: &Value) -> Value {
    let mut row = row.clone();
    for column in ["born", "total", "placed"] {
        if let Some(value) = row.get_mut(column) {
            *value = json!(value.is_null());
        }
    }
    row
}
