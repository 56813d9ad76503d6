//! Against OpenSearch. The node is slow to start, so one test has every case.

use serde_json::{Value, json};
use udsink_testkit::SearchNode;

use crate::{BINARY, RECORDED, event_from, run, run_file, source};

#[test]
#[ignore = "needs OpenSearch: run `.ci/run servers/opensearch`"]
fn on_a_real_server() {
    let node = SearchNode::start(SearchNode::QUICK);
    // The server then forgets a real delete at once.
    let template = json!({"index_patterns": "cdc-*", "template": {"settings": {"gc_deletes": 0}}});
    node.request("PUT", "/_index_template/cdc", template);

    recorded_events_end_as_the_sources_rows(&node);
    node.request("DELETE", "/cdc-customers,cdc-orders,cdc-lines", None);
    indexes_from_release_0_3_keep_taking_changes(&node);
    snapshots_of_each_kind_are_stored(&node);

    let seeds = std::env::var("VERIFY_SEEDS").map_or(2, |seeds| seeds.parse().unwrap());
    (1..=seeds).for_each(|seed| verify(&node, seed));
}

const FIRST_ORDER: &str = "00000000-0000-4000-8000-000000000001";

fn document(node: &SearchNode, index: &str, id: &str) -> Value {
    node.request("GET", &format!("/{index}/_source/{id}"), None)
}

/// Only the two updates that lack a large value are diverted.
fn send_recorded(node: &SearchNode) {
    let run = run_file(&node.url(""), RECORDED);
    let mut expected = ["success"; 26];
    expected[7] = "fallback";
    expected[24] = "fallback";
    assert_eq!(run.statuses(), expected, "{}", run.stdout);
    assert_eq!(
        ["customers", "orders", "lines"].map(|alias| node.count(alias)),
        [4, 2, 2]
    );
    assert_eq!(
        document(node, "cdc-customers", "2")["email"],
        "late@example.test"
    );
    assert_eq!(document(node, "cdc-customers", "1")["name"], "Zoë Ü.");
    assert_eq!(
        document(node, "cdc-customers", "3"),
        json!({"__deleted": true})
    );
    assert_eq!(document(node, "cdc-orders", FIRST_ORDER)["total"], 12.5);
}

fn recorded_events_end_as_the_sources_rows(node: &SearchNode) {
    send_recorded(node);
    send_recorded(node);
    assert_eq!(document(node, "cdc-customers", "1")["born"], "1990-02-28");
    let placed = &document(node, "cdc-orders", FIRST_ORDER)["placed"];
    assert_eq!(placed, "2026-10-25T02:30:00.000001");
}

/// That release stored `after` as it came, under the row's `id` and with `lsn` as the version.
fn indexes_from_release_0_3_keep_taking_changes(node: &SearchNode) {
    for line in std::fs::read_to_string(RECORDED).unwrap().lines() {
        let record: Value = line.parse().unwrap();
        let event = &record["value"]["payload"];
        let id = event["after"]["id"].to_string().replace('"', "");
        if event["op"] == "r" && id != "null" {
            let table = event["source"]["table"].as_str().unwrap();
            let version = format!(
                "version={}&version_type=external_gte",
                event["source"]["lsn"]
            );
            let path = format!("/cdc-{table}/_doc/{id}?{version}");
            node.request("PUT", &path, event["after"].clone());
        }
    }
    send_recorded(node);
    // The index has this field as a number.
    assert_eq!(document(node, "cdc-customers", "30")["born"], -1);
}

fn snapshots_of_each_kind_are_stored(node: &SearchNode) {
    let change = |op, previous_commit, lsn, v: u32| {
        let mut source = source("items", previous_commit, lsn);
        if op == "r" && previous_commit.is_some() {
            source["lsn"] = Value::Null;
        }
        event_from(op, source, &format!(r#"{{"id":1,"v":{v}}}"#))
    };
    let steps = [
        // A snapshot, and a transaction that was open during it.
        vec![change("r", None, 100, 0), change("u", None, 90, 1)],
        vec![change("r", None, 500, 2)],
        vec![change("r", Some(600), 608, 3)],
        vec![
            change("r", Some(700), 708, 0),
            change("u", Some(800), 650, 4),
        ],
    ];
    for (v, events) in (1..).zip(&steps) {
        run(&node.url(""), events);
        assert_eq!(document(node, "cdc-items", "1")["v"], v);
    }
    for old in steps.concat() {
        assert_eq!(run(&node.url(""), &[old]).statuses(), ["success"]);
        assert_eq!(document(node, "cdc-items", "1")["v"], 4);
    }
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
