//! The sink keeps statements and settings in a session only if no other client can get that session.

use udsink::sinks::Postgres;
use udsink_testkit::postgres::{self, Cluster};

use crate::helpers::{cluster, sink, store, table};

const LOG_STATEMENTS: &str = "ALTER ROLE sink SET log_statement = 'all'";

/// The server logs a prepared statement under its name, and any other as `<unnamed>`.
fn prepared_runs(cluster: &Cluster, words: &str) -> String {
    cluster.shell(&format!("grep -c 'execute s[0-9]*: .*{words}' log || true"))
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_statement_is_prepared_unless_its_plan_depends_on_the_tables_size() {
    let cluster = cluster("CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int)");
    cluster.query(LOG_STATEMENTS);
    let sink = sink(table(&cluster));
    store(&sink, &[r#"{"id":1,"a":1}"#, r#"{"id":2,"a":2}"#]).await;
    assert_eq!(prepared_runs(&cluster, "INSERT"), "1");

    // The first has to look up the row's `a`.
    store(&sink, &[r#"{"id":1,"b":1}"#, r#"-{"id":2}"#]).await;
    assert_eq!(cluster.query("TABLE t"), "1|1|1");
    assert_eq!(prepared_runs(&cluster, "INSERT"), "1");
    assert_eq!(prepared_runs(&cluster, "DELETE"), "0");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn more_mixes_of_fields_than_a_connection_keeps_statements_for_are_stored() {
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let columns = names.map(|name| format!("{name} int")).join(", ");
    let cluster = cluster(&format!("CREATE TABLE t (id int PRIMARY KEY, {columns})"));
    let row = |mix: u32| {
        let fields = (0..8).filter(|bit| mix >> bit & 1 == 1);
        let fields = String::from_iter(fields.map(|bit| format!(r#","{}":{mix}"#, names[bit])));
        format!(r#"{{"id":1{fields}}}"#)
    };
    // Each version of the row needs a statement of its own.
    let rows = Vec::from_iter((1..256).rev().map(row));
    store(&sink(table(&cluster)), &rows).await;
    assert_eq!(cluster.query("TABLE t"), "1|1|2|4|8|16|32|64|128");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nothing_is_left_in_a_session_that_pgbouncer_shares() {
    let cluster = cluster("CREATE TABLE t (id int PRIMARY KEY, n int)");
    cluster.query(LOG_STATEMENTS);
    let url = postgres::url(cluster.pgbouncer());
    let sink = sink(Postgres::new(&url).table("t"));
    for n in 0..3 {
        let row = |id| format!(r#"{{"id":{id},"n":{n}}}"#);
        store(&sink, &Vec::from_iter((0..1000).map(row))).await;
    }
    assert_eq!(cluster.query("SELECT count(*), min(n) FROM t"), "1000|2");
    assert_eq!(prepared_runs(&cluster, ""), "0");
    // PgBouncer hands out its two sessions in turn.
    for _ in 0..2 {
        let left = cluster.shell(&format!("psql -XAt {url} -c 'SHOW statement_timeout'"));
        assert_eq!(left, "0");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_write_has_the_sinks_settings_and_the_users_application_name() {
    let cluster = cluster(
        "CREATE TABLE t (id int PRIMARY KEY, settings text DEFAULT concat_ws(' ',
            current_setting('application_name'), current_setting('statement_timeout'),
            current_setting('transaction_isolation'), current_setting('jit')));
        ALTER ROLE sink SET default_transaction_isolation = serializable;
        ALTER ROLE sink SET jit = on",
    );
    for url in [cluster.url(), postgres::url(cluster.pgbouncer())] {
        let sink = sink(Postgres::new(url + "?application_name=shop").table("t"));
        // A call of one statement, and one of two.
        store(&sink, &[r#"{"id":1}"#]).await;
        store(&sink, &[r#"{"id":2}"#, r#"{"id":2}"#]).await;
        let settings = cluster.query("DELETE FROM t RETURNING settings");
        assert_eq!(
            Vec::from_iter(settings.lines()),
            ["shop 8s read committed off"; 2]
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_crash_loses_no_call_where_commits_are_asynchronous() {
    let cluster = Cluster::stopped();
    cluster.shell(
        "printf 'synchronous_commit = off\nwal_writer_delay = 10s\n' >>data/postgresql.conf",
    );
    cluster.start();
    cluster.query("CREATE TABLE t (id int PRIMARY KEY); CHECKPOINT");
    let calls: [(&[&str], &str); 3] = [
        (&[r#"{"id":1}"#], "1"),
        (&[r#"{"id":2}"#, r#"{"id":2}"#], "1\n2"),
        (&[r#"-{"id":1}"#], "2"),
    ];
    for (rows, left) in calls {
        store(&sink(table(&cluster)), rows).await;
        cluster.stop();
        cluster.start();
        assert_eq!(cluster.query("TABLE t"), left);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_write_that_waited_for_a_migration_sees_it() {
    let cluster = cluster("CREATE TABLE t (id int PRIMARY KEY, n numeric(9,1))");
    let sink = sink(table(&cluster));
    // By then the server has settled on a plan.
    for _ in 0..10 {
        store(&sink, &[r#"{"id":1,"n":1}"#]).await;
    }
    let mut migration = cluster.psql("postgres");
    migration.args(["-c", "BEGIN; ALTER TABLE t ALTER n TYPE numeric(9,3)", "-c"]);
    migration.arg(
        "DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted) LOOP
            PERFORM pg_sleep(0.01);
        END LOOP; END $$; COMMIT",
    );
    let mut migration = migration.spawn().unwrap();
    let locks = "SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass AND mode = 'AccessExclusiveLock'";
    cluster.wait_for(locks, "1");
    store(&sink, &[r#"{"id":1,"n":1.255}"#]).await;
    assert!(migration.wait().unwrap().success());
    assert_eq!(cluster.query("TABLE t"), "1|1.255");
}
