//! What the sink sends, and what it logs.

use http::StatusCode;
use serde_json::{Value, json};
use udsink_testkit::{Example, Mock};

use crate::{BINARY, event, event_from, run, source};

/// It gives `item` for each action. Its user may do nothing but write.
fn server_that_answers(item: Value) -> Mock {
    Mock::start(async move |request| {
        if request.uri.path() != "/_bulk" {
            return (StatusCode::FORBIDDEN, "{}".to_owned());
        }
        let items = vec![json!({"index": item}); request.text().lines().count() / 2];
        (StatusCode::OK, json!({"items": items}).to_string())
    })
}

fn server() -> Mock {
    server_that_answers(json!({"status": 201}))
}

fn server_with_version(current: u64) -> Mock {
    let reason = format!("[1]: version conflict, current version [{current}] is higher");
    let error = json!({"type": "version_conflict_engine_exception", "reason": reason});
    server_that_answers(json!({"status": 409, "error": error}))
}

/// Each action's index, id and version, and its document.
fn sent(server: &Mock) -> Vec<String> {
    let bodies = server.bodies().concat();
    let lines = Vec::from_iter(bodies.lines());
    let describe = |pair: &[&str]| {
        let action: Value = pair[0].parse().unwrap();
        let [index, id] = ["_index", "_id"].map(|name| action["index"][name].as_str().unwrap());
        format!("{index} {id} {} {}", action["index"]["version"], pair[1])
    };
    lines.chunks(2).map(describe).collect()
}

#[test]
fn a_row_is_sent_with_every_digit() {
    let row = r#"{"id":123456789012345678901234567890,"rate":0.10000000000000000000001}"#;
    let events = [
        event("c", 9_007_199_254_740_993, row),
        event("d", 8, r#"{"id":"a\"\u00e9"}"#),
    ];
    let server = server();
    assert_eq!(run(&server.url(""), &events).statuses(), ["success"; 2]);
    let expected = [
        &format!("cdc-orders 123456789012345678901234567890 9007199254740993 {row}"),
        r#"cdc-orders a"é 8 {"__deleted":true}"#,
    ];
    assert_eq!(sent(&server), expected);
}

#[test]
fn the_id_is_from_the_key_and_the_index_names_the_schema() {
    let row = r#"{"shop":2,"id":7}"#;
    let keyed = |schema: &str, key: &str| {
        let source = json!({"schema": schema, "table": "Orders", "lsn": 1});
        let mut record = event_from("c", source, row);
        record["keys"] = json!([key]);
        record
    };
    for (schema, key, expected) in [
        ("public", r#"{"id":7}"#, Some("cdc-orders 7")),
        (
            "north",
            r#"{"shop":2,"id":7}"#,
            Some("cdc-north.orders [2,7]"),
        ),
        (
            "public",
            r#"{"schema":{},"payload":{"shop":"a"}}"#,
            Some("cdc-orders a"),
        ),
        ("public", "Struct{id=7}", Some("cdc-orders 7")),
        ("public", "Struct{shop=2,id=7}", None),
        // In Avro, with the schema 200, whose byte the engine has replaced.
        ("public", "\0\0\0\0\u{fffd}\x0e", Some("cdc-orders 7")),
        ("public", "\0\0\0\0\u{fffd}\x04\x0e", None),
    ] {
        let server = server();
        let run = run(&server.url(""), &[keyed(schema, key)]);
        let expected = Vec::from_iter(expected.map(|start| format!("{start} 1 {row}")));
        assert_eq!(sent(&server), expected, "{key}");
        assert_eq!(run.statuses() == ["fallback"], expected.is_empty());
    }
}

#[test]
fn what_changes_no_row_is_skipped_and_what_cannot_be_applied_is_diverted() {
    let events = [
        json!({"value": ""}),
        json!({"value": {"ts_ms": 1}}),
        event("m", 1, "null"),
        event("t", 1, "null"),
        event("c", 1, r#"{"id":null}"#),
        event("c", 1, r#"{"id":""}"#),
        event("c", 1, r#"{"key":1}"#),
        event("u", 1, r#"{"id":1,"text":"__debezium_unavailable_value"}"#),
        event(
            "u",
            1,
            r#"{"id":1,"file":"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="}"#,
        ),
        event_from("c", source("a,b", None, 1), r#"{"id":1}"#),
        event_from("c", source("..", None, 1), r#"{"id":1}"#),
        event_from("c", source("", None, 1), r#"{"id":1}"#),
    ];
    let server = server();
    let run = run(&server.url(""), &events);
    assert_eq!(run.statuses()[..3], ["success"; 3]);
    assert_eq!(run.statuses()[3..], ["fallback"; 9]);
    assert_eq!(sent(&server), [""; 0]);
}

#[test]
fn it_warns_of_a_change_that_may_be_newer_than_the_version_that_refused_it() {
    let warns = |previous_commit, current| {
        let change = event_from("u", source("t", previous_commit, 100), r#"{"id":1}"#);
        let run = run(&server_with_version(current).url(""), &[change]);
        assert_eq!(run.statuses(), ["success"]);
        run.stderr.contains("open during a snapshot")
    };
    assert!(warns(None, 150));
    assert!(warns(Some(200), 150));
    assert!(!warns(Some(200), 300));
}

#[test]
fn it_warns_when_a_long_run_of_changes_is_outdated() {
    let server = server_with_version(1 << 40);
    let change = |id| event("u", 8, &format!(r#"{{"id":{id}}}"#));
    let warns = |count: u32| {
        let run = run(&server.url(""), &Vec::from_iter((0..count).map(change)));
        run.stderr
            .contains("delete the indexes, and take a new snapshot")
    };
    assert!(!warns(999));
    assert!(warns(1000));
}

#[test]
fn it_conforms() {
    let server = server();
    let sink = Example {
        binary: BINARY,
        env: &[("SEARCH_URL", &server.url("")), ("NO_PROXY", "*")],
    };
    assert_eq!(sink.run("changes.jsonl", &[]).statuses(), ["success"; 5]);
    sink.check("changes.jsonl", &[]);
}
