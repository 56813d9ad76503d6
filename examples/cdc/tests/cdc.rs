use serde_json::{Value, json};
use udsink_testkit::{Example, Mock, Run, SearchNode};

const BINARY: &str = env!("CARGO_BIN_EXE_example-cdc");

fn server() -> Mock {
    Mock::start(async |post| {
        let items = vec![json!({"index": {"status": 201}}); post.text().lines().count() / 2];
        json!({"items": items}).to_string()
    })
}

fn run(url: &str, events: &[String]) -> Run {
    let input = tempfile::NamedTempFile::new().unwrap();
    let record = |event| format!("{}\n", json!({"value": event}));
    std::fs::write(&input, String::from_iter(events.iter().map(record))).unwrap();
    let sink = Example {
        binary: BINARY,
        env: &[("SEARCH_URL", url), ("NO_PROXY", "*")],
    };
    sink.run(&input, &[])
}

fn event(op: &str, lsn: u64, row: &str) -> String {
    let side = if op == "d" { "before" } else { "after" };
    format!(r#"{{"op":"{op}","source":{{"table":"Orders","lsn":{lsn}}},"{side}":{row}}}"#)
}

#[test]
fn a_row_is_sent_with_every_digit() {
    let row = r#"{"id":123456789012345678901234567890,"rate":0.10000000000000000000001}"#;
    let wrapped = |event| format!("\u{feff}{{\"schema\": {{}},\r\n\"payload\": {event}}}\n");
    let events = [
        event("c", 9_007_199_254_740_993, row),
        wrapped(event("d", 8, r#"{"id":"a\"\u00e9"}"#)),
    ];
    let server = server();
    assert_eq!(run(&server.url(""), &events).statuses(), ["success"; 2]);
    let first_line = |id: &str, version: u64| {
        let rest = format!(r#""version":{version},"version_type":"external_gte""#);
        format!(r#"{{"index":{{"_index":"cdc-orders","_id":"{id}",{rest}}}}}"#)
    };
    let lines = [
        &first_line("123456789012345678901234567890", 9_007_199_254_740_993),
        row,
        &first_line(r#"a\"é"#, 8),
        r#"{"__deleted":true}"#,
    ];
    assert_eq!(Vec::from_iter(server.bodies().concat().lines()), lines);
}

#[test]
fn what_changes_no_row_is_skipped_and_what_cannot_be_applied_is_diverted() {
    let skipped = ["", "null", r#"{"schema":null,"payload":null}"#].map(String::from);
    let skipped = [&skipped[..], &[event("m", 1, "null")]].concat();
    let diverted = [
        event("t", 1, "null"),
        event("d", 1, "null"),
        event("x", 1, r#"{"id":1}"#),
        event("c", 1, r#"{"id":null}"#),
        event("c", 1, r#"{"id":""}"#),
        event("c", 1, r#"{"key":1}"#),
        event("u", 1, r#"{"id":1,"text":"__debezium_unavailable_value"}"#),
        r#"{"op":"r","source":{"table":"t","lsn":null},"after":{"id":1}}"#.into(),
        // A flattened row is no tombstone, whatever its columns are called.
        r#"{"id":1,"payload":null}"#.into(),
    ];
    let server = server();
    let run = run(&server.url(""), &[&skipped[..], &diverted].concat());
    assert_eq!(run.statuses()[..4], ["success"; 4]);
    assert_eq!(run.statuses()[4..], ["fallback"; 9]);
    assert!(server.received().is_empty());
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

#[test]
#[ignore = "needs OpenSearch: run `.ci/run servers/opensearch`"]
fn on_a_real_server_no_old_event_undoes_a_newer_one() {
    let node = SearchNode::start(SearchNode::QUICK);
    // The server then forgets a real delete at once.
    let template = json!({"index_patterns": "cdc-*", "template": {"settings": {"gc_deletes": 0}}});
    node.request("PUT", "/_index_template/cdc", template);

    let old = [r#"{"id":1,"v":"old"}"#, r#"{"id":2,"v":"old"}"#].map(|row| event("c", 1, row));
    let new = [
        event("d", 2, r#"{"id":1}"#),
        event("u", 3, r#"{"id":2,"v":"new"}"#),
    ];
    for events in [&old, &new, &old] {
        assert_eq!(run(&node.url(""), events).statuses(), ["success"; 2]);
    }
    let read = |id| node.request("GET", &format!("/cdc-orders/_source/{id}"), None);
    let expected: [Value; 2] = [json!({"__deleted": true}), json!({"id": 2, "v": "new"})];
    assert_eq!([1, 2].map(read), expected);

    let seeds = std::env::var("VERIFY_SEEDS").map_or(2, |seeds| seeds.parse().unwrap());
    (1..=seeds).for_each(|seed| verify(&node, seed));
}

/// Only the first seed has the proxy, because its faults take most of the time.
fn verify(node: &SearchNode, seed: u32) {
    let index = node.url("/cdc-verified");
    let read = format!(
        "curl -sSf -o /dev/null {index}/_refresh && curl -sSf '{index}/_search?size=10000'"
    );
    let mut command = udsink_testkit::udsink();
    command.args(["verify", "--input", "templates.jsonl", "--read", &read]);
    command.args(["--seed", &seed.to_string()]);
    command.env("SEARCH_URL", node.url("")).env("NO_PROXY", "*");
    if seed == 1 {
        command.args(["--proxy", &node.url("")]);
        command.args(["--env", "SEARCH_URL=http://{{proxy}}"]);
    }
    let output = command.args(["--", BINARY]).output().unwrap();
    let [report, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{report}\n{errors}");
    println!("{}", report.lines().last().unwrap_or_default());
}
