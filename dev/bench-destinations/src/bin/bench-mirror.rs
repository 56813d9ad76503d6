//! `example-mirror` against `example-table`, which gets the same rows as plain JSON objects.
//!
//! Run it under `pg_virtualenv -o fsync=on`. Its arguments are the number of rows and of rounds.

use std::io::{BufWriter, Write};
use std::process::Command;
use std::time::Duration;

use bench_destinations::{compare, time_sink};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

const TABLE: &str = "DROP TABLE IF EXISTS orders, udsink_positions; CREATE TABLE orders (
    id bigint PRIMARY KEY, customer integer NOT NULL, item text NOT NULL, paid boolean NOT NULL,
    placed timestamp NOT NULL, note text
)";
/// 2026-01-01, in microseconds.
const NEW_YEAR: usize = 1_767_225_600_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Row,
    Event,
    EventWithSchema,
}

/// The message that gives the row `number` its `version`, of which the first is 0.
fn message(form: Form, number: usize, version: usize) -> Value {
    let microseconds = number % 1_000_000;
    let mut row = json!({
        "id": number.wrapping_mul(0x9e37_79b9) % (1 << 40),
        "customer": number % 5000,
        "item": format!("item-{}", number % 977),
        "paid": version > 0,
        "placed": format!("2026-01-01T00:00:00.{microseconds:06}"),
        "note": "leave it with the neighbour on the second floor",
    });
    if form == Form::Row {
        return row;
    }
    row["placed"] = (NEW_YEAR + microseconds).into();
    let lsn = (version << 36) + 200 * (number + 1);
    let time = NEW_YEAR + number;
    json!({
        "before": null,
        "after": row,
        "source": {
            "version": "3.6.3.Final", "connector": "postgresql", "name": "shop", "db": "shop",
            "ts_ms": time / 1000, "ts_us": time, "ts_ns": time * 1000, "snapshot": "false",
            "sequence": format!(r#"["{lsn}","{lsn}"]"#), "schema": "public", "table": "orders",
            "txId": number, "lsn": lsn, "xmin": null, "origin": null, "origin_lsn": null,
        },
        "transaction": null,
        "op": if version == 0 { "c" } else { "u" },
        "ts_ms": time / 1000, "ts_us": time, "ts_ns": time * 1000,
    })
}

/// A recorded event's schema, with this table's columns.
fn schema() -> String {
    let recorded = include_str!("../../../../connectors/cdc/tests/data/schema.jsonl");
    let first = recorded.lines().next().expect("an event");
    let mut record: Value = first.parse().expect("JSON");
    let schema = &mut record["value"]["schema"];
    let column = |name, physical| json!({"type": physical, "optional": false, "field": name});
    let mut placed = column("placed", "int64");
    placed["name"] = "io.debezium.time.MicroTimestamp".into();
    let columns = json!([
        column("customer", "int32"),
        column("id", "int64"),
        column("item", "string"),
        column("note", "string"),
        column("paid", "boolean"),
        placed,
    ]);
    schema["fields"][0]["fields"] = columns.clone();
    schema["fields"][1]["fields"] = columns;
    schema.to_string()
}

fn input(form: Form, rows: usize, version: usize) -> NamedTempFile {
    let file = NamedTempFile::new().expect("a temporary file");
    let schema = schema();
    let mut lines = BufWriter::new(file.reopen().expect("the file"));
    for number in 0..rows {
        let message = message(form, number, version);
        let written = if form == Form::EventWithSchema {
            writeln!(lines, r#"{{"schema":{schema},"payload":{message}}}"#)
        } else {
            writeln!(lines, "{message}")
        };
        written.expect("a line");
    }
    lines.flush().expect("the last lines");
    file
}

fn psql(sql: &str) -> String {
    let output = Command::new("psql").args(["-XAtqc", sql]).output();
    let output = output.expect("psql is on the path");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

fn main() {
    let argument = |place, default| {
        let text = std::env::args().nth(place);
        text.map_or(default, |text| text.parse().expect("a number"))
    };
    let rows = argument(1, 50_000);
    let rounds = argument(2, 5);
    let [user, password, port] = ["PGUSER", "PGPASSWORD", "PGPORT"]
        .map(|name| std::env::var(name).expect("run this under pg_virtualenv"));
    let url = format!("postgres://{user}:{password}@127.0.0.1:{port}/postgres?sslmode=disable");
    let env = [("DATABASE_URL", &*url), ("TABLE", "orders")];
    let forms = [Form::Row, Form::Event, Form::EventWithSchema];
    let inputs = forms.map(|form| [0, 1].map(|version| input(form, rows, version)));

    for (version, load) in ["inserts", "updates"].into_iter().enumerate() {
        println!("{rows} {load}");
        // Only the last version is timed.
        let time = |example, inputs: &[NamedTempFile; 2]| {
            psql(TABLE);
            let mut time = Duration::ZERO;
            for input in &inputs[..=version] {
                time = time_sink(example, &env, "lines", input.path());
            }
            let count = psql(&format!(
                "SELECT count(*) FROM orders WHERE paid = ({version} > 0)"
            ));
            assert_eq!(count, rows.to_string());
            time
        };
        let table = || time("example-table", &inputs[0]);
        let plain = || time("example-mirror", &inputs[1]);
        let with_schemas = || time("example-mirror", &inputs[2]);
        let writers: [(&str, &dyn Fn() -> Duration); 3] = [
            ("example-table", &table),
            ("mirror", &plain),
            ("mirror, with schemas", &with_schemas),
        ];
        compare(rounds, rows, &writers, |write| write());
    }
}
