//! example-mirror, on events in Avro.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use udsink_testkit::postgres::Cluster;
use udsink_testkit::registry::{Registry, bytes, framed, long};
use udsink_testkit::{Example, Mock, Run};

const EVENTS: &str = include_str!("../../../connectors/cdc/tests/data/avro.jsonl");
const TABLES: &str = include_str!("../../../connectors/cdc/tests/data/tables.sql");
const ROWS: &str = include_str!("../../../connectors/cdc/tests/data/rows.txt");

fn run(cluster: &Cluster, registry: &Mock, records: &str, flags: &[&str]) -> Run {
    let input = cluster.path("input");
    std::fs::write(&input, records).unwrap();
    let sink = Example {
        binary: env!("CARGO_BIN_EXE_example-mirror"),
        env: &[
            ("DATABASE_URL", &cluster.url()),
            ("SCHEMA_REGISTRY_URL", &registry.url("")),
            ("NO_PROXY", "*"),
        ],
    };
    sink.run(input, flags)
}

fn sorted(lines: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(lines.lines());
    lines.sort();
    lines
}

#[test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
fn a_real_debeziums_events_end_as_the_sources_rows() {
    let cluster = Cluster::new();
    cluster.query(TABLES);
    let registry = Registry::of_debezium().start();
    let backwards = Vec::from_iter(EVENTS.lines().rev()).join("\n");
    let select = |table| format!("SELECT '{table} ' || t::text FROM {table} t");
    let select = ["customers", "orders", "lines"]
        .map(select)
        .join(" UNION ALL ");
    for size in ["1", "3", "500"] {
        for events in [EVENTS, &backwards] {
            let run = run(&cluster, &registry, events, &["--batch-size", size]);
            assert_eq!(run.statuses(), ["success"; 26]);
            let stored = cluster.query(&format!("SET timezone = 'UTC'; {select}"));
            assert_eq!(sorted(&stored), sorted(ROWS));
        }
        cluster.query("TRUNCATE customers, orders, lines, udsink_positions");
    }
}

fn record(name: &str, fields: impl IntoIterator<Item = (String, Value)>) -> Value {
    let field = |(name, schema)| json!({"name": name, "type": schema});
    json!({"type": "record", "name": name, "fields": Vec::from_iter(fields.into_iter().map(field))})
}

/// Several of these would be ambiguous in JSON with no schema.
#[test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
fn the_types_that_were_not_recorded_are_mirrored_too() {
    let named = |base, name| json!({"type": base, "connect.name": format!("io.debezium.{name}")});
    let parts = [
        ("scale".into(), json!("int")),
        ("value".into(), json!("bytes")),
    ];
    let mut any_scale = record("VariableScaleDecimal", parts);
    any_scale["connect.name"] = "io.debezium.data.VariableScaleDecimal".into();
    let micros = named("long", "time.MicroTimestamp");
    let dates = json!({"type": "array", "items": named("int", "time.Date")});
    let looks_like_hex = BASE64_STANDARD.decode("abcd1234").unwrap();
    // The column's type, the field's type and value, and what the column must then hold.
    let columns = [
        ("int PRIMARY KEY", json!("int"), long(1), "1"),
        (
            "numeric",
            any_scale,
            [long(20), bytes([&[1][..], &[0; 16]].concat())].concat(),
            "3402823669209384634.63374607431768211456",
        ),
        ("real", json!("float"), 0.1_f32.to_le_bytes().into(), "0.1"),
        (
            "time",
            named("long", "time.MicroTime"),
            long(86_400_000_000),
            "24:00:00",
        ),
        (
            "timestamp",
            named("long", "time.Timestamp"),
            long(1_000_000_000_000),
            "2001-09-09 01:46:40",
        ),
        (
            "timestamp",
            micros.clone(),
            long(1_000_000_000_000),
            "1970-01-12 13:46:40",
        ),
        (
            "timestamp",
            micros,
            long(9_223_372_036_825_200_000),
            "infinity",
        ),
        (
            "date[]",
            dates,
            [
                long(3),
                long(-719_529),
                long(2_932_897),
                long(-2_147_472_691),
                long(0),
            ]
            .concat(),
            r#"{"0002-12-31 BC",10000-01-01,-infinity}"#,
        ),
        (
            "interval",
            named("long", "time.MicroDuration"),
            long(1_500_000),
            "00:00:01.5",
        ),
        (
            "bit(10)",
            named("bytes", "data.Bits"),
            bytes([5]),
            "0000000101",
        ),
        (
            "bytea",
            json!("bytes"),
            bytes(looks_like_hex),
            r"\x69b71dd76df8",
        ),
    ];
    let numbered = || columns.iter().enumerate();
    let definitions = Vec::from_iter(numbered().map(|(at, column)| format!("c{at} {}", column.0)));
    let cluster = Cluster::new();
    cluster.query(&format!("CREATE TABLE t ({})", definitions.join(", ")));

    let row = record(
        "Value",
        numbered().map(|(at, column)| (format!("c{at}"), column.1.clone())),
    );
    let source = record(
        "Source",
        [
            ("table".into(), json!("string")),
            ("lsn".into(), json!("long")),
        ],
    );
    let envelope = [
        ("op".into(), json!("string")),
        ("source".into(), source),
        ("after".into(), row),
    ];
    let registry = Registry::default().with_schema(1, record("Envelope", envelope));
    let after = Vec::from_iter(columns.iter().flat_map(|column| column.2.clone()));
    let event = framed(1, &[&bytes("c"), &bytes("t"), &long(1), &after]);
    let event = json!({"value_base64": BASE64_STANDARD.encode(event)});

    let run = run(&cluster, &registry.start(), &event.to_string(), &[]);
    assert_eq!(run.statuses(), ["success"], "{run:?}");
    assert_eq!(
        cluster.query("TABLE t"),
        columns.map(|column| column.3).join("|")
    );
}
