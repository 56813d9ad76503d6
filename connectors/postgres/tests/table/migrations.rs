//! The sink follows a migration from the very next message.

use udsink::sinks::Postgres;
use udsink_testkit::postgres;

use crate::helpers::{cluster, fates, impatient_sink, send, sink, store, table};

/// A migration, the next message, and that message's row or kind of poison.
const STEPS: [(&str, &str, &str); 11] = [
    ("SELECT", r#"{"id":0,"n":1.255}"#, "0|1.26|"),
    (
        "ALTER TABLE t ALTER n TYPE numeric(9,3)",
        r#"{"id":1,"n":1.255}"#,
        "1|1.255|",
    ),
    (
        "ALTER TABLE t ALTER n TYPE int",
        r#"{"id":2,"n":1.5}"#,
        "invalid_value",
    ),
    (
        "ALTER TABLE t ALTER n TYPE text",
        r#"{"id":3,"n":"1.5 kg"}"#,
        "3|1.5 kg|",
    ),
    (
        "ALTER TABLE t ALTER s TYPE varchar(9)",
        r#"{"id":4,"s":"long"}"#,
        "4||long",
    ),
    ("ALTER TABLE t ADD b bool", r#"{"id":5,"b":true}"#, "5|||t"),
    (
        "ALTER TABLE t DROP n",
        r#"{"id":6,"n":1}"#,
        "unknown_column",
    ),
    ("ALTER TABLE t RENAME s TO z", r#"{"id":7,"z":"a"}"#, "7|a|"),
    (
        "ALTER TABLE t ALTER z SET DEFAULT 'new'",
        r#"{"id":8}"#,
        "8|new|",
    ),
    (
        "ALTER TABLE t DROP CONSTRAINT t_pkey",
        r#"{"id":9}"#,
        "9|new|",
    ),
    (
        "ALTER TABLE t RENAME TO old; CREATE TABLE t (id int, at date)",
        r#"{"id":10,"at":"2025-01-31"}"#,
        "10|2025-01-31",
    ),
];

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_migration_applies_to_the_next_message_also_behind_pgbouncer() {
    let cluster = cluster("SELECT");
    for url in [cluster.url(), postgres::url(cluster.pgbouncer())] {
        cluster.query(
            "DROP TABLE IF EXISTS t, old;
            CREATE TABLE t (id int PRIMARY KEY, n numeric(9,2), s varchar(2))",
        );
        let sink = sink(Postgres::new(url).table("t"));
        for (id, (migration, message, expected)) in STEPS.into_iter().enumerate() {
            cluster.query(migration);
            let mut found = fates(&sink, &[message]).await.remove(0);
            if found == "stored" {
                found = cluster.query(&format!("SELECT * FROM t WHERE id = {id}"));
            }
            assert_eq!(found, expected, "{migration}");
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_new_column_is_not_ignored_and_a_new_default_is_used() {
    let cluster = cluster("CREATE TABLE t (id int PRIMARY KEY, a int DEFAULT 1)");
    let sink = sink(table(&cluster).ignore_unknown_fields());
    store(&sink, &[r#"{"id":1,"b":1}"#]).await;
    cluster.query("ALTER TABLE t ADD b int");
    store(&sink, &[r#"{"id":2,"b":2}"#]).await;
    cluster.query("ALTER TABLE t ALTER a SET DEFAULT 2");
    store(&sink, &[r#"{"id":3}"#, r#"{"id":4,"a":4}"#]).await;
    assert_eq!(
        cluster.query("TABLE t ORDER BY id"),
        "1|1|\n2|1|2\n3|2|\n4|4|"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_catalogue_is_not_read_again_for_a_call_or_for_a_bad_message() {
    let cluster =
        cluster("CREATE TABLE t (n int CHECK (n > 0)); ALTER ROLE sink SET log_statement = 'all'");
    let sink = sink(table(&cluster));
    store(&sink, &[r#"{"n":1}"#]).await;
    udsink::Sinker::close_sink(&sink).await;
    let reads = || cluster.shell("grep -c 'WITH RECURSIVE' log");
    let before = reads();
    for _ in 0..3 {
        let fates = fates(&sink, &[r#"{"n":1}"#, r#"{"x":1}"#, r#"{"n":0}"#]).await;
        assert_eq!(fates, ["stored", "unknown_column", "constraint"]);
    }
    assert_eq!(reads(), before);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn messages_wait_for_a_table_that_fits_the_rules() {
    let cluster = cluster("SELECT");
    let sink = impatient_sink(table(&cluster).key(["id"]).version("v"));
    let row = [r#"{"id":1,"v":1}"#];
    for (migration, cause) in [
        ("SELECT", "there is no table t"),
        (
            "CREATE TABLE t (id int, v text)",
            "no unique index on exactly (id)",
        ),
        (
            "CREATE UNIQUE INDEX ON t (id)",
            "public.t.v has the type text",
        ),
    ] {
        cluster.query(migration);
        let outcomes = send(&sink, &row).await;
        assert!(outcomes[0].error().unwrap().contains(cause), "{outcomes:?}");
    }
    cluster.query("ALTER TABLE t ALTER v TYPE int USING 0");
    store(&sink, &row).await;
    assert_eq!(cluster.query("TABLE t"), "1|1");
}
