//! example-mirror, behind the `udsink` command.

use std::fs::read_to_string;

use udsink_testkit::postgres::Cluster;
use udsink_testkit::{Example, Run};

const BINARY: &str = env!("CARGO_BIN_EXE_example-mirror");
const RECORDED: &str = "../../connectors/cdc/tests/data";

fn cluster_with(tables: &str) -> Cluster {
    let cluster = Cluster::new();
    cluster.query(&read_to_string(tables).unwrap());
    cluster
}

fn run(cluster: &Cluster, lines: &[&str], flags: &[&str]) -> Run {
    let input = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&input, lines.join("\n")).unwrap();
    let sink = Example {
        binary: BINARY,
        env: &[("DATABASE_URL", &cluster.url())],
    };
    sink.run(&input, flags)
}

fn recorded(name: &str) -> String {
    read_to_string(format!("{RECORDED}/{name}")).unwrap()
}

/// Checks these tables against the source's rows.
fn check_rows(cluster: &Cluster, tables: &[&str]) {
    let source = recorded("rows.txt");
    for table in tables {
        let sql = format!("SET timezone = 'UTC'; SELECT '{table} ' || t::text FROM {table} t");
        let stored = cluster.query(&sql);
        let mut stored = Vec::from_iter(stored.lines());
        let mut expected = Vec::from_iter(source.lines().filter(|row| row.starts_with(table)));
        stored.sort();
        expected.sort();
        assert_eq!(stored, expected);
    }
}

#[test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
fn a_real_debeziums_events_end_as_the_sources_rows() {
    let cluster = cluster_with(&format!("{RECORDED}/tables.sql"));
    let events = recorded("schema.jsonl");
    let events = Vec::from_iter(events.lines());
    let backwards = Vec::from_iter(events.iter().rev().copied());
    let tables = ["customers", "orders", "lines"];
    for size in ["1", "3", "500"] {
        for events in [&events, &backwards] {
            let run = run(&cluster, events, &["--batch-size", size]);
            assert_eq!(run.statuses(), ["success"; 26]);
            check_rows(&cluster, &tables);
        }
        cluster.query("TRUNCATE customers, orders, lines, udsink_positions");
    }

    // Backwards from the start, the two updates that lack a large value come before their row.
    let first = run(&cluster, &backwards, &[]);
    assert_eq!(
        first
            .statuses()
            .iter()
            .filter(|it| **it == "fallback")
            .count(),
        2
    );
    run(&cluster, &[events[7], events[24]], &[]);
    check_rows(&cluster, &tables);
}

#[test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
fn with_no_schemas_only_the_rows_with_a_decimal_are_diverted() {
    let cluster = cluster_with(&format!("{RECORDED}/tables.sql"));
    let events = recorded("plain.jsonl");
    let events = Vec::from_iter(events.lines());
    for (event, status) in events.iter().zip(run(&cluster, &events, &[]).statuses()) {
        assert_eq!(
            status == "fallback",
            event.contains(r#""total":"#),
            "{event}"
        );
    }
    check_rows(&cluster, &["customers", "lines"]);
    assert_eq!(cluster.query("SELECT count(*) FROM orders"), "0");
}

#[test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
fn it_warns_when_the_sources_positions_have_started_again() {
    let cluster = cluster_with("tables.sql");
    let warns = |lsn: u32| {
        let source = format!(r#"{{"table":"customers","lsn":{lsn}}}"#);
        let event = |id| {
            format!(r#"{{"value":{{"op":"u","source":{source},"after":{{"id":{id},"name":""}}}}}}"#)
        };
        let events = Vec::from_iter((0..2000).map(event));
        let run = run(
            &cluster,
            &Vec::from_iter(events.iter().map(String::as_str)),
            &[],
        );
        run.stderr
            .contains("udsink_positions, and take a new snapshot")
    };
    assert!(!warns(900));
    assert!(warns(8));
}

#[test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
fn it_conforms() {
    let cluster = cluster_with("tables.sql");
    let sink = Example {
        binary: BINARY,
        env: &[("DATABASE_URL", &cluster.url())],
    };
    assert_eq!(sink.run("changes.jsonl", &[]).statuses(), ["success"; 6]);
    assert_eq!(cluster.query("TABLE orders"), "2|1|cocoa");
    sink.check("changes.jsonl", &[]);
}

#[test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
fn it_passes_verify_on_updates_and_deletes() {
    let cluster = cluster_with("tables.sql");
    let url = cluster.url();
    let read = format!("psql -XAt {url} -c 'TABLE customers' -c 'TABLE orders'");
    let seeds = std::env::var("VERIFY_SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
    for seed in 1..=seeds {
        let mut command = udsink_testkit::udsink();
        command.args(["verify", "--input", "templates.jsonl", "--read", &read]);
        command.args(["--seed", &seed.to_string()]);
        command.args(["--proxy", &format!("127.0.0.1:{}", cluster.port)]);
        command.args(["--env", "DATABASE_URL=postgres://sink@{{proxy}}/postgres"]);
        let output = command.args(["--", BINARY]).output().unwrap();
        let [report, errors] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        assert!(output.status.success(), "{report}\n{errors}");
        println!("{}", report.lines().last().unwrap_or_default());
    }
}
