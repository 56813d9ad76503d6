//! example-table, on rows in Avro.

use udsink_testkit::postgres::Cluster;
use udsink_testkit::registry::Registry;

const SCHEMA: &str = r#"{"type": "record", "name": "Sale", "fields": [
    {"name": "id", "type": "string"},
    {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
    {"name": "day", "type": {"type": "int", "logicalType": "date"}}
]}"#;

/// Schema 1, a text of 15 bytes, the one byte 50, and day 1.
const TEMPLATE: &str =
    r#"{"value": "\u0000\u0000\u0000\u0000\u0001\u001e{{mark_______}}\u0002\u0032\u0002"}"#;

#[test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
fn it_passes_verify_while_the_registry_and_the_database_fail() {
    let cluster = Cluster::new();
    cluster.query("CREATE TABLE sales (id text PRIMARY KEY, price numeric, day date)");
    let registry = Registry::default().with_schema(1, SCHEMA).start();
    let input = cluster.path("template");
    std::fs::write(&input, TEMPLATE).unwrap();

    let read = format!("psql -XAtc 'SELECT id FROM sales' {}", cluster.url());
    let output = udsink_testkit::udsink()
        .args(["verify", "--exactly-once", "--seed", "1", "--read", &read])
        .args(["--format", "records", "--input"])
        .arg(input)
        .args(["--proxy", &format!("database=127.0.0.1:{}", cluster.port)])
        .args(["--proxy", &format!("registry={}", registry.url(""))])
        .args([
            "--env",
            "DATABASE_URL=postgres://sink@{{proxy:database}}/postgres",
        ])
        .args(["--env", "SCHEMA_REGISTRY_URL=http://{{proxy:registry}}"])
        .args(["--env", "NO_PROXY=*", "--env", "TABLE=sales"])
        .args(["--", env!("CARGO_BIN_EXE_example-table")])
        .output()
        .unwrap();
    let [report, log] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{report}{log}");
    println!("{report}");
    let stored = cluster.query("SELECT DISTINCT price, day FROM sales");
    assert_eq!(stored, "0.50|1970-01-02");
}
