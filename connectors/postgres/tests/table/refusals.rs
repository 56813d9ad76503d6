//! A limit that the row exceeds is poison, and one that the server has reached is not.

use udsink::sinks::Postgres;
use udsink_testkit::postgres::Cluster;

use crate::helpers::{cluster, fates, impatient_sink, send, sink, store, table};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_stop_for_transaction_id_wraparound_diverts_nothing() {
    let cluster = Cluster::stopped();
    cluster.shell("echo 'wal_level = logical' >>data/postgresql.conf");
    cluster.start();
    cluster.query("CREATE TABLE t (id int PRIMARY KEY)");
    // As in real life, a forgotten slot keeps the server from saving itself with a vacuum.
    cluster.query("SELECT pg_create_logical_replication_slot('forgotten', 'pgoutput')");
    cluster.shell(
        r#"pg_ctl -D data stop
        oldest=$(pg_controldata data | sed -n 's/.*oldestXID: *//p')
        next=$((oldest + 2147483647 - 900000))
        pg_resetwal -x $next -u $oldest data
        head -c 262144 /dev/zero >data/pg_xact/$(printf %04X $((next / 1048576)))"#,
    );
    cluster.start();
    let rows = Vec::from_iter((0..100).map(|id| format!(r#"{{"id":{id}}}"#)));
    let outcomes = send(&impatient_sink(table(&cluster)), &rows).await;
    assert!(
        outcomes.iter().all(|outcome| outcome.is_failure()),
        "{outcomes:?}"
    );
    let error = outcomes[0].error().unwrap();
    assert!(
        error.contains("wraparound") && error.contains("54000"),
        "{error}"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_value_that_is_too_large_or_too_deep_is_poison() {
    let cluster = cluster("CREATE TABLE t (id text PRIMARY KEY, j jsonb)");
    let sink = sink(table(&cluster));
    store(&sink, &[r#"{"id":"first"}"#]).await;
    let noise = |count| {
        let sql = format!("SELECT string_agg(md5(n::text), '') FROM generate_series(1, {count}) n");
        format!(r#"{{"id":"{}"}}"#, cluster.query(&sql))
    };
    let deep = format!(
        r#"{{"id":"deep","j":{}{}}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    let rows = [&noise(100), &noise(1000), &deep, r#"{"id":"good"}"#];
    let fates = fates(&sink, &rows).await;
    assert_eq!(fates, ["too_large", "too_large", "too_large", "stored"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_row_that_is_refused_only_at_the_commit_is_not_taken_for_stored() {
    let cluster =
        cluster("CREATE TABLE t (id int PRIMARY KEY, n int UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    let sink = sink(table(&cluster));
    store(&sink, &[r#"{"id":1,"n":1}"#]).await;
    let fates = fates(&sink, &[r#"{"id":2,"n":1}"#, r#"{"id":3,"n":3}"#]).await;
    assert_eq!(fates, ["constraint", "stored"]);
    assert_eq!(cluster.query("TABLE t ORDER BY id"), "1|1\n3|3");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_row_with_no_partition_is_diverted_soon_only_if_others_are_stored() {
    let cluster = cluster(
        "CREATE TABLE t (n int) PARTITION BY RANGE (n);
        CREATE TABLE small PARTITION OF t FOR VALUES FROM (0) TO (10)",
    );
    let late = fates(&impatient_sink(table(&cluster)), &[r#"{"n":10}"#; 2]).await;
    assert_eq!(late, ["failed"; 2]);
    let stray = fates(&sink(table(&cluster)), &[r#"{"n":1}"#, r#"{"n":999}"#]).await;
    assert_eq!(stray, ["stored", "no_partition"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_role_needs_only_the_rights_that_its_messages_use() {
    let cluster = cluster(
        "CREATE ROLE app LOGIN;
        CREATE TABLE log (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int);
        GRANT INSERT ON log TO app;
        CREATE TABLE t (id int PRIMARY KEY, owner text NOT NULL, n int);
        GRANT SELECT, INSERT, UPDATE ON t TO app;
        INSERT INTO t VALUES (1, 'app', 0), (2, 'other', 0);
        ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY see ON t FOR SELECT USING (true);
        CREATE POLICY own ON t USING (owner = 'app')",
    );
    let url = cluster.url().replace("sink@", "app@");
    let sink = |name| sink(Postgres::new(&url).table(name));
    store(&sink("log"), &[r#"{"n":1}"#, "{}"]).await;
    assert_eq!(cluster.query("TABLE log"), "1|1\n2|");

    // An update that a policy forbids is never taken for stored.
    let fates = fates(&sink("t"), &[r#"{"id":1,"n":1}"#, r#"{"id":2,"n":1}"#]).await;
    assert_eq!(fates, ["stored", "row_policy"]);
    assert_eq!(cluster.query("SELECT n FROM t ORDER BY id"), "1\n0");
}
