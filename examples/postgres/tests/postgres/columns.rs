//! A column of an existing table either holds its value exactly, or the order is not stored.

use udsink_testkit::postgres::Cluster;

use crate::sink::{NO_RETRY, RETRY, Sink, TABLE, assert_stored_at_once, order};

const UUID: &str = "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11";

fn version(id: &str, time: &str, cents: i64) -> String {
    let value = format!(r#"{{"id":"{id}","customer":"7","cents":{cents}}}"#);
    format!(r#"{{"event_time":"2025-10-26T{time}Z","value":{value}}}"#) + "\n"
}

/// Makes the table anew, with another type for one column.
fn change(cluster: &Cluster, column: &str, to: &str) {
    let unique = if column == "id" { "UNIQUE" } else { "" };
    cluster.query(&format!(
        "DROP TABLE IF EXISTS orders; {TABLE}
        ALTER TABLE orders DROP {column}, ADD {column} {to} {unique}"
    ));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_usual_types_keep_the_latest_version() {
    let cluster = Cluster::new();
    cluster.query(
        "CREATE EXTENSION citext; CREATE DOMAIN code AS varchar(5);
        CREATE TYPE \"Odd name\" AS ENUM ('7'); ALTER ROLE sink SET timezone = 'UTC'",
    );
    for (column, to, id) in [
        ("id", "uuid", UUID),
        ("id", "bigint", "7"),
        ("id", "char(5)", "A-1"),
        ("id", "citext", "A-1"),
        ("id", "code", "A-1"),
        ("customer", "integer", "A-1"),
        ("customer", "\"Odd name\"", "A-1"),
        ("cents", "integer", "A-1"),
        ("cents", "numeric(12, 2)", "A-1"),
        ("event_time", "timestamptz(3)", "A-1"),
        ("event_time", "timestamp", "A-1"),
    ] {
        change(&cluster, column, to);
        let versions = [("00:50:00", 1), ("01:10:00.002", 3), ("01:10:00.001", 2)];
        let input = versions.map(|(time, cents)| version(id, time, cents));
        let sink = Sink::start(&cluster.url(), &["--batch-size", "1", "--retries", "0"]);
        assert_stored_at_once(&sink.finish(&input.concat()), 3);
        let stored = cluster.query("SELECT upper(id::text), customer, cents::int FROM orders");
        assert_eq!(stored, format!("{id}|7|3"), "{column} {to}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_value_that_its_column_cannot_hold_is_poison() {
    let cluster = Cluster::new();
    cluster.query("CREATE DOMAIN code AS varchar(5)");
    for to in ["uuid", "integer", "char(5)", "code"] {
        change(&cluster, "id", to);
        let run = Sink::start(&cluster.url(), NO_RETRY).finish(&order("too long", "c", 1));
        assert_eq!(run.statuses(), ["fallback"], "{to}");
        assert!(!run.stdout.contains("too long"), "{}", run.stdout);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_type_that_cannot_order_versions_is_refused_at_the_start() {
    let cluster = Cluster::new();
    change(&cluster, "event_time", "text");
    let sink = Sink::start(&cluster.url(), NO_RETRY);
    sink.wait_for_log("orders.event_time has the type text, ");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn orders_wait_while_the_column_would_round_their_times() {
    let cluster = Cluster::new();
    change(&cluster, "event_time", "timestamptz(0)");
    let mut sink = Sink::start(&cluster.url(), RETRY);
    sink.send(&version("A", "00:50:00.4", 1));
    sink.wait_for_log("a version that is rounded");
    cluster.query("ALTER TABLE orders ALTER event_time TYPE timestamptz");
    assert_eq!(sink.finish("").statuses(), ["on_success"]);
}

/// In Rome, 00:50 UTC on that day is 02:50, and 01:10 UTC is 02:10.
#[test]
#[ignore = "needs PostgreSQL"]
fn orders_wait_while_the_column_would_hold_local_times() {
    let cluster = Cluster::new();
    cluster.query("ALTER ROLE sink SET timezone = 'Europe/Rome'");
    let mut sink = Sink::start(&cluster.url(), RETRY);
    sink.send(&version("A", "00:50:00", 1));
    cluster.wait_for("SELECT cents FROM orders", "1");
    cluster.query("ALTER TABLE orders ALTER event_time TYPE timestamp");
    sink.send(&version("A", "01:10:00", 2));
    sink.wait_for_log("is not UTC");
    cluster.query("ALTER TABLE orders ALTER event_time TYPE timestamptz USING '2025-10-26 00:50Z'");
    assert_eq!(sink.finish("").statuses(), ["on_success"; 2]);
    assert_eq!(cluster.query("SELECT cents FROM orders"), "2");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_table_may_have_other_columns_in_any_order() {
    let cluster = Cluster::new();
    cluster.query(
        "CREATE TABLE orders (
            customer varchar(20), id varchar(20) UNIQUE, note text DEFAULT 'none',
            event_time timestamptz, cents integer, number serial PRIMARY KEY
        );
        INSERT INTO orders (id, customer, cents) VALUES ('A-1', 'has no time', 1)",
    );
    let input = order("A-1", "c1", 100) + &order("A-2", "c2", 200);
    assert_stored_at_once(&Sink::start(&cluster.url(), NO_RETRY).finish(&input), 2);
    assert_eq!(
        cluster.query("SELECT id, customer, cents, note FROM orders ORDER BY id"),
        "A-1|c1|100|none\nA-2|c2|200|none"
    );
}
