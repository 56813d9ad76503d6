use serde_json::{Value as Json, json};
use udsink::cdc::{self, Change, ColumnType, Operation};
use udsink::{Skip, testing};

use crate::{decode, kind};

/// The changes in a file of records, without the messages that are skipped.
fn recorded(lines: &str) -> Vec<Change> {
    let mut changes = Vec::new();
    for line in lines.lines() {
        let record: Json = line.parse().unwrap();
        let value = match &record["value"] {
            Json::String(text) => text.clone(),
            event => event.to_string(),
        };
        let request = testing::request(value).keys(record["keys"][0].as_str());
        match cdc::change(&request.into()) {
            Ok(change) => changes.push(change),
            Err(poison) => assert!(Skip::is_in(&poison), "{poison}"),
        }
    }
    changes
}

fn json_of(change: &Change, column: &str) -> String {
    let value = change.field(column).unwrap().value(ColumnType::Other);
    serde_json::to_string(&value.unwrap()).unwrap()
}

#[test]
fn recorded_events_are_decoded_by_their_schemas() {
    let changes = recorded(include_str!("../data/schema.jsonl"));
    assert_eq!(changes.len(), 21);
    assert_eq!(json_of(&changes[0], "born"), r#""1990-02-28""#);
    assert_eq!(json_of(&changes[2], "born"), r#""1969-12-31""#);
    assert_eq!(json_of(&changes[4], "total"), "12.50");
    assert_eq!(json_of(&changes[6], "total"), "-9999999999.99");
    let placed = json_of(&changes[4], "placed");
    assert_eq!(placed, r#""2026-10-25T02:30:00.000001""#);
    assert_eq!(json_of(&changes[8], "weight"), r#""NaN""#);
}

#[test]
fn an_event_in_the_converters_own_layout_is_the_same_once_its_schema_is_known() {
    let line = include_str!("../data/schema.jsonl").lines().nth(4).unwrap();
    let (_, event) = line.split_once(r#""value":"#).unwrap();
    let event = event.strip_suffix('}').unwrap();
    assert!(event.starts_with(r#"{"schema":{"#));
    for _ in 0..2 {
        assert_eq!(json_of(&decode(event).unwrap(), "total"), "12.50");
        let cut_short = decode(&event[..event.len() - 1]).unwrap_err();
        assert_eq!(kind(&cut_short), "invalid_json");
    }
}

#[test]
fn a_change_has_its_table_key_and_position_with_or_without_schemas() {
    for lines in [
        include_str!("../data/schema.jsonl"),
        include_str!("../data/plain.jsonl"),
    ] {
        let delete = &recorded(lines)[11];
        assert_eq!(delete.operation(), Operation::Delete);
        assert_eq!((delete.schema(), delete.table()), ("public", "lines"));
        assert_eq!(delete.position().lsn(), 26_422_800);
        let key = delete.key().unwrap();
        let names: Vec<_> = key.fields().map(|field| field.name()).collect();
        assert_eq!(names, ["order", "line"]);
    }
}

#[test]
fn what_changes_no_row_is_skipped() {
    let begin = json!({"status": "BEGIN", "id": "571:53195829", "event_count": null,
        "data_collections": null, "ts_ms": 1});
    let heartbeat = json!({"ts_ms": 1});
    let message = json!({"op": "m", "source": {"table": ""}, "message": {"prefix": "app"}});
    for event in [begin, heartbeat, message, Json::Null] {
        let wrapped = json!({"schema": {"type": "struct"}, "payload": event});
        assert!(Skip::is_in(&decode(&event).unwrap_err()), "{event}");
        assert!(Skip::is_in(&decode(&wrapped).unwrap_err()), "{wrapped}");
    }
    assert!(Skip::is_in(&decode("").unwrap_err()));
}

#[test]
fn another_connectors_event_is_refused_by_name() {
    let source = |name| json!({"connector": name, "table": "t", "pos": 154});
    for (name, event) in [
        (
            "mysql",
            json!({"op": "c", "source": source("mysql"), "after": {}}),
        ),
        (
            "mysql",
            json!({"source": source("mysql"), "ddl": "DROP TABLE t"}),
        ),
        (
            "mongodb",
            json!({"op": "c", "source": source("mongodb"), "after": "{}"}),
        ),
    ] {
        let poison = decode(json!({"schema": {}, "payload": event})).unwrap_err();
        assert_eq!(kind(&poison), "connector");
        assert!(poison.to_string().contains(name), "{poison}");
    }
}

#[test]
fn what_is_no_change_is_poison_and_is_never_skipped() {
    let event = |op, source: Json| json!({"op": op, "source": source, "after": {"id": 1}});
    for (expected, message) in [
        ("not_a_change", json!({"id": 1, "payload": null})),
        ("not_a_change", json!({"id": 1, "ts_ms": 5})),
        ("not_a_change", json!({"id": 1, "status": "END"})),
        ("not_a_change", json!({})),
        ("not_a_change", event("c", json!({"lsn": 1}))),
        ("unexpected_json", json!([1])),
        ("operation", event("x", json!({"table": "t", "lsn": 1}))),
        ("operation", event("d", json!({"table": "t", "lsn": 1}))),
        ("position", event("u", json!({"table": "t"}))),
        (
            "position",
            event("u", json!({"table": "t", "lsn": u64::MAX})),
        ),
        (
            "position",
            event("u", json!({"table": "t", "lsn": 1, "sequence": "1"})),
        ),
    ] {
        assert_eq!(kind(&decode(&message).unwrap_err()), expected, "{message}");
    }
}

#[test]
fn a_byte_order_mark_and_line_breaks_change_nothing() {
    let event = json!({"op": "c", "source": {"table": "t", "lsn": 1}, "after": {"a\"b": [1, 2]}});
    let change = decode(format!("\u{feff}{event:#}\r\n")).unwrap();
    assert_eq!(json_of(&change, "a\"b"), "[1,2]");
}
