//! example-cdc, behind `udsink run`.

mod mock;
mod real;

use std::path::Path;

use serde_json::{Value, json};
use udsink_testkit::{Example, Run};

const BINARY: &str = env!("CARGO_BIN_EXE_example-cdc");
const RECORDED: &str = "../../connectors/cdc/tests/data/schema.jsonl";

fn run_file(url: &str, input: impl AsRef<Path>) -> Run {
    let sink = Example {
        binary: BINARY,
        env: &[("SEARCH_URL", url), ("NO_PROXY", "*")],
    };
    sink.run(input, &[])
}

/// Sends records, in a new process.
fn run(url: &str, records: &[Value]) -> Run {
    let input = tempfile::NamedTempFile::new().unwrap();
    let lines = String::from_iter(records.iter().map(|record| format!("{record}\n")));
    std::fs::write(&input, lines).unwrap();
    run_file(url, &input)
}

/// A record with no key. The row is text, so that its numbers keep every digit.
fn event(op: &str, lsn: u64, row: &str) -> Value {
    event_from(op, json!({"table": "Orders", "lsn": lsn}), row)
}

fn event_from(op: &str, source: Value, row: &str) -> Value {
    let side = if op == "d" { "before" } else { "after" };
    json!({"value": format!(r#"{{"op":"{op}","source":{source},"{side}":{row}}}"#)})
}

/// A `source` with a `sequence`, as Debezium writes it.
fn source(table: &str, previous_commit: Option<u64>, lsn: u64) -> Value {
    let sequence = json!([previous_commit.map(|it| it.to_string()), lsn.to_string()]);
    json!({"table": table, "lsn": lsn, "sequence": sequence.to_string()})
}
