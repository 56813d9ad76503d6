//! Which row a message goes to, and what it does there.

use udsink::Message;
use udsink::sinks::{Postgres, RowAction};

use crate::helpers::{cluster, fates, send, sink, store, table};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn names_stay_names() {
    let cluster = cluster(
        r#"CREATE SCHEMA "My shop";
        CREATE TABLE "My shop"."it's ""t"" \" ("select" int PRIMARY KEY, "a""; b" text, "É" text, v0 text)"#,
    );
    let name = r#""My shop"."it's ""t"" \""#;
    let sink = sink(Postgres::new(cluster.url()).table(name));
    let rows = [
        r#"{"select":1,"a\"; b":"x","\u00c9":"y"}"#,
        r#"{"select":1,"v0":"'); DROP TABLE t; --"}"#,
        r#"{"select":2,"v0) VALUES (1); --":1}"#,
        r#"{"select":2,"V0":1}"#,
        r#"{"select":2,"v0":1,"v0":2}"#,
        "[2]",
        "{",
    ];
    let unknown = "unknown_column";
    assert_eq!(
        fates(&sink, &rows).await,
        [
            "stored",
            "stored",
            unknown,
            unknown,
            "duplicate_column",
            "unexpected_json",
            "invalid_json"
        ]
    );
    assert_eq!(
        cluster.query(&format!("TABLE {name}")),
        "1|x|y|'); DROP TABLE t; --"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_absent_field_gets_the_default_or_is_left_alone() {
    let cluster = cluster(
        "CREATE DOMAIN size AS int DEFAULT 3;
        CREATE TABLE t (
            id int PRIMARY KEY, name text NOT NULL, note text DEFAULT 0, size size, n serial,
            low int DEFAULT 0, high int DEFAULT 0 CHECK (low <= high)
        )",
    );
    let sink = sink(table(&cluster));
    let inserts = [
        r#"{"id":1,"name":"a","high":9}"#,
        r#"{"id":2,"name":"b","note":null,"size":4}"#,
    ];
    store(&sink, &inserts).await;
    assert_eq!(
        cluster.query("TABLE t ORDER BY id"),
        "1|a|0|3|1|0|9\n2|b||4|2|0|0"
    );

    let updates = [r#"{"id":1,"low":5,"note":null}"#, r#"{"id":2,"note":"x"}"#];
    store(&sink, &updates).await;
    assert_eq!(
        cluster.query("TABLE t ORDER BY id"),
        "1|a||3|1|5|9\n2|b|x|4|2|0|0"
    );
    assert_eq!(cluster.query("SELECT last_value FROM t_n_seq"), "2");

    let bad = [r#"{"id":3}"#, r#"{"id":1,"name":null}"#, r#"{"name":"c"}"#];
    assert_eq!(fates(&sink, &bad).await, ["missing_value"; 3]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn identity_and_generated_columns_fill_themselves() {
    let cluster = cluster(
        "CREATE TABLE t (
            id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int DEFAULT 1,
            twice int GENERATED ALWAYS AS (n * 2) STORED
        )",
    );
    let rows = [
        r#"{"n":5}"#,
        "{}",
        r#"{"id":50,"n":7}"#,
        r#"{"id":1,"n":6,"twice":12}"#,
    ];
    let fates = fates(&sink(table(&cluster)), &rows).await;
    assert_eq!(fates, ["stored", "stored", "stored", "unknown_column"]);
    assert_eq!(
        cluster.query("TABLE t ORDER BY id"),
        "1|5|10\n2|1|2\n50|7|14"
    );

    let lenient = sink(table(&cluster).ignore_unknown_fields());
    store(&lenient, &[rows[3], r#"{"other":1}"#]).await;
    assert_eq!(
        cluster.query("TABLE t ORDER BY id"),
        "1|6|12\n2|1|2\n3|1|2\n50|7|14"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_table_may_have_no_key_or_be_all_key_or_be_partitioned() {
    let cluster = cluster(
        "CREATE TABLE log (n int);
        CREATE TABLE links (a int, b text, c int, PRIMARY KEY (b, a) INCLUDE (c));
        CREATE TABLE parts (day date, id int, n int, s text NOT NULL, PRIMARY KEY (id, day))
            PARTITION BY RANGE (day);
        CREATE TABLE old PARTITION OF parts FOR VALUES FROM (MINVALUE) TO ('2025-01-01');
        CREATE TABLE new PARTITION OF parts DEFAULT",
    );
    let sink = |name| sink(Postgres::new(cluster.url()).table(name));
    store(&sink("log"), &[r#"{"n":2}"#, r#"{"n":1}"#, r#"{"n":2}"#]).await;
    assert_eq!(cluster.query("TABLE log"), "2\n1\n2");
    store(&sink("public.LINKS"), &[r#"{"a":1,"b":"x"}"#; 2]).await;
    assert_eq!(cluster.query("TABLE links"), "1|x|");
    let rows = [
        r#"{"id":1,"day":"2024-01-01","s":"a"}"#,
        r#"{"id":1,"day":"2025-01-01","s":"b"}"#,
        r#"{"id":1,"day":"2024-01-01","n":2}"#,
        r#"-{"id":1,"day":"2025-01-01"}"#,
    ];
    store(&sink("parts"), &rows).await;
    assert_eq!(cluster.query("TABLE parts"), "2024-01-01|1|2|a");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_user_can_name_a_key_and_keep_the_first_version() {
    let cluster =
        cluster("CREATE TABLE t (id serial PRIMARY KEY, a text, b int, n int, UNIQUE (a, b))");
    let rows = [r#"{"a":"x","b":1,"n":1}"#, r#"{"a":"x","b":1,"n":2}"#];
    store(&sink(table(&cluster).key(["b", "a"]).keep_first()), &rows).await;
    assert_eq!(cluster.query("TABLE t"), "1|x|1|1");
    store(&sink(table(&cluster).key(["b", "a"])), &rows).await;
    assert_eq!(cluster.query("TABLE t"), "1|x|1|2");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_older_version_neither_replaces_nor_deletes() {
    let cluster = cluster("CREATE TABLE t (id int PRIMARY KEY, at timestamptz(3), s text)");
    let sink = sink(table(&cluster).version("at"));
    let row = |second: &str, text| {
        format!(r#"{{"id":1,"at":"2025-01-01T00:00:{second}Z","s":"{text}"}}"#)
    };
    let rows = [row("02.0006", "a"), row("02.0008", "b"), row("01", "c")];
    store(&sink, &rows).await;
    store(&sink, &[format!("-{}", row("01", ""))]).await;
    assert_eq!(cluster.query("SELECT s FROM t"), "b");

    let ahead = |hours| {
        let time = chrono::Utc::now() + chrono::TimeDelta::hours(hours);
        format!(r#"{{"id":2,"at":"{}"}}"#, time.to_rfc3339())
    };
    let rows = [
        &ahead(25),
        r#"{"id":2,"at":"infinity"}"#,
        r#"{"id":2}"#,
        r#"-{"id":1}"#,
        &ahead(23),
        &format!("-{}", row("03", "")),
    ];
    assert_eq!(
        fates(&sink, &rows).await,
        [
            "invalid_value",
            "invalid_value",
            "missing_value",
            "missing_value",
            "stored",
            "stored"
        ]
    );
    assert_eq!(cluster.query("SELECT id FROM t"), "2");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_redelivery_is_no_update_but_another_spelling_is() {
    let cluster =
        cluster("CREATE TABLE t (id int PRIMARY KEY, j json, n numeric DEFAULT 7, c char(3))");
    let sink = sink(table(&cluster));
    let rows = [r#"{"id":1,"j":{},"c":"a"}"#, r#"{"id":2,"n":1.0}"#];
    store(&sink, &rows).await;
    let before = cluster.query("SELECT xmin, * FROM t ORDER BY id");
    store(&sink, &rows).await;
    assert_eq!(cluster.query("SELECT xmin, * FROM t ORDER BY id"), before);
    store(&sink, &[r#"{"id":2,"n":1.00}"#]).await;
    assert_eq!(cluster.query("SELECT n FROM t WHERE id = 2"), "1.00");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_setup_runs_first_and_only_a_stored_row_is_confirmed() {
    let cluster = cluster("SELECT");
    let database = Postgres::new(cluster.url()).setup("CREATE TABLE t (n int CHECK (n > 0))");
    let sink = database
        .table("t")
        .actions(|datum| Ok(RowAction::json(datum.value())?.confirm(Message::new(b"done".into()))));
    let outcomes = send(&sink.unwrap(), &[r#"{"n":1}"#, r#"{"n":0}"#]).await;
    assert_eq!(outcomes[0].message().unwrap().value, b"done");
    assert_eq!(outcomes[1].reason_kind(), Some("constraint"));
    assert_eq!(cluster.query("TABLE t"), "1");
}

#[test]
fn a_mistake_in_the_rules_is_an_error_at_the_start() {
    let table = |name| Postgres::new("host=/nowhere").table(name);
    for (table, cause) in [
        (table(" "), "name is empty"),
        (table("t").key([""; 0]), "no columns"),
        (table("t").version("v").keep_first(), "not both"),
        (
            Postgres::new("user=u password=hunter2").table("t"),
            "names no host",
        ),
    ] {
        assert!(!format!("{table:?}").contains("hunter2"));
        let error = table.json().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
