//! Changes that are valid in the order sent are all stored.

use udsink::sinks::{Postgres, RowAction};

use crate::helpers::{cluster, fates, sink, store, table};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn rows_can_swap_a_unique_value() {
    let cluster = cluster("CREATE TABLE t (id text PRIMARY KEY, customer text UNIQUE)");
    let sink = sink(table(&cluster));
    let row = |id, n, customer| format!(r#"{{"id":"{id}{n}","customer":"{customer}{n}"}}"#);
    let first = (0..400).flat_map(|n| [row("A", n, "c"), row("B", n, "d")]);
    store(&sink, &Vec::from_iter(first)).await;
    let swaps = (0..400).flat_map(|n| [row("A", n, "spare"), row("B", n, "c"), row("A", n, "d")]);
    store(&sink, &Vec::from_iter(swaps)).await;
    let pairs = "SELECT DISTINCT left(id, 1), left(customer, 1) FROM t ORDER BY 1";
    assert_eq!(cluster.query(pairs), "A|d\nB|c");
    assert_eq!(cluster.shell("grep ERROR log || true"), "");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn rows_can_swap_a_value_that_a_migration_has_just_made_unique() {
    let cluster = cluster(
        "CREATE TABLE t (id int PRIMARY KEY, n int);
        INSERT INTO t SELECT n, n FROM generate_series(0, 599) n",
    );
    let sink = sink(table(&cluster));
    store(&sink, &[r#"{"id":0}"#]).await;
    cluster.query("ALTER TABLE t ADD UNIQUE (n)");
    let row = |id: u32, n: u32| format!(r#"{{"id":{id},"n":{n}}}"#);
    let free = (0..300).map(|id| row(id, id + 1000));
    let take = (0..300).rev().map(|n| row(n + 300, n));
    store(&sink, &Vec::from_iter(free.chain(take))).await;
    assert_eq!(
        cluster.query("SELECT count(*) FROM t WHERE n = id - 300"),
        "300"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_table_that_is_read_in_the_middle_of_a_batch_does_not_reorder_it() {
    let cluster = cluster("CREATE TABLE t (id int PRIMARY KEY, n int)");
    cluster.query("ALTER ROLE sink SET log_statement = 'all'");
    let log = cluster.path("log");
    let (go, wait) = std::sync::mpsc::channel::<()>();
    // The check at the start runs on this runtime, which stands still until a message says so.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let sink = {
        let _inside = runtime.enter();
        table(&cluster).actions(move |datum| {
            if datum.value() == br#"{"id":1,"n":2}"# {
                go.send(())?;
                let is_read = || {
                    std::fs::read_to_string(&log)
                        .unwrap()
                        .contains("statement: COMMIT")
                };
                udsink_testkit::wait_for("the check", || is_read().then_some(()));
            }
            Ok(RowAction::json(datum.value())?)
        })
    };
    let sink = std::sync::Arc::new(sink.unwrap());
    let background = sink.clone();
    let check = std::thread::spawn(move || {
        wait.recv().unwrap();
        runtime.block_on(udsink::Sinker::close_sink(&background));
    });
    let mut rows = Vec::from_iter((2..1000).map(|id| format!(r#"{{"id":{id}}}"#)));
    rows.extend([1, 2, 3].map(|n| format!(r#"{{"id":1,"n":{n}}}"#)));
    store(&sink, &rows).await;
    check.join().unwrap();
    assert_eq!(cluster.query("SELECT n FROM t WHERE id = 1"), "3");

    // The next batch does go over several connections.
    store(&sink, &rows[..998]).await;
    let connections = "SELECT count(*) > 2 FROM pg_stat_activity WHERE application_name = 'udsink'";
    assert_eq!(cluster.query(connections), "t");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_child_overtakes_its_parent() {
    let cluster = cluster("CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t)");
    let sink = sink(table(&cluster));
    store(&sink, &[r#"{"id":5000}"#]).await;
    let child = |id: u32| format!(r#"{{"id":{id},"parent":{}}}"#, id + 1);
    store(&sink, &Vec::from_iter((0..5000).rev().map(child))).await;
    assert_eq!(cluster.query("SELECT count(*) FROM t"), "5001");
    let delete = |id| format!(r#"-{{"id":{id}}}"#);
    store(&sink, &Vec::from_iter((0..5000).map(delete))).await;
    assert_eq!(cluster.query("TABLE t"), "5000|");
    assert_eq!(cluster.shell("grep ERROR log || true"), "");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_trigger_sees_the_rows_in_order_and_may_change_their_key() {
    let cluster = cluster(
        "CREATE TABLE t (id text PRIMARY KEY, n int, a int DEFAULT 0);
        CREATE TABLE seen (at serial, n int);
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO seen (n) VALUES (NEW.n); NEW.id = lower(NEW.id); RETURN NEW;
        END $$;
        CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()",
    );
    let sink = sink(table(&cluster));
    store(&sink, &[r#"{"id":"K0","n":1,"a":5}"#]).await;
    let row = |n: u32| format!(r#"{{"id":"K{}","n":{n}}}"#, 1000 - n);
    let mut rows = Vec::from_iter((2..=1000).map(row));
    rows.push(r#"{"id":"K1","n":1001,"a":6}"#.into());
    store(&sink, &rows).await;
    assert_eq!(
        cluster.query("SELECT count(*), bool_and(at = n) FROM seen"),
        "1001|t"
    );
    assert_eq!(
        cluster.query("SELECT * FROM t WHERE a > 0 ORDER BY a"),
        "k0|1000|5\nk1|1001|6"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_spellings_of_one_key_are_one_row() {
    let cluster = cluster("CREATE EXTENSION citext");
    let uuid = r#""a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11""#;
    let cases = [
        ("int", ["1", r#""01""#, "1.0"]),
        ("numeric", ["1", "1.0", "1.00"]),
        ("citext", [r#""a""#, r#""A""#, r#""a""#]),
        ("char(3)", [r#""a  ""#, r#""a""#, r#""a ""#]),
        ("uuid", [uuid, &uuid.to_uppercase(), &uuid.replace('-', "")]),
        (
            "timestamptz",
            [
                r#""2025-01-01T00:00Z""#,
                r#""2025-01-01T01:00+01""#,
                r#""2025-01-01 00:00:00.0Z""#,
            ],
        ),
    ];
    for (declared, keys) in cases {
        cluster.query(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (id {declared} PRIMARY KEY, a int, b int)"
        ));
        let rows = [
            format!(r#"{{"id":{},"a":1,"b":1}}"#, keys[0]),
            format!(r#"{{"id":{},"a":2,"b":2}}"#, keys[1]),
            format!(r#"{{"id":{},"a":3}}"#, keys[2]),
        ];
        store(&sink(table(&cluster)), &rows).await;
        assert_eq!(cluster.query("SELECT a, b FROM t"), "3|2", "{declared}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_version_that_a_later_one_replaces_is_still_checked() {
    let cluster = cluster("CREATE TABLE t (id int PRIMARY KEY, a int CHECK (a > 0), b int)");
    let rows = [r#"{"id":1,"a":0,"b":1}"#, r#"{"id":1,"a":1}"#];
    let fates = fates(&sink(table(&cluster)), &rows).await;
    assert_eq!(fates, ["constraint", "stored"]);
    assert_eq!(cluster.query("TABLE t"), "1|1|");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_child_waits_for_a_parent_that_another_sink_writes() {
    let cluster = cluster(
        "CREATE TABLE parents (id int PRIMARY KEY);
        CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES parents)",
    );
    let children = sink(table(&cluster));
    let parents = sink(Postgres::new(cluster.url()).table("parents"));
    let late_parent = async {
        while cluster.shell("grep 'foreign key' log || true").is_empty() {
            tokio::task::yield_now().await;
        }
        store(&parents, &[r#"{"id":1}"#]).await;
    };
    tokio::join!(store(&children, &[r#"{"id":1,"parent":1}"#]), late_parent);

    let rows = [r#"{"id":2,"parent":2}"#, r#"{"id":3,"parent":1}"#];
    assert_eq!(fates(&children, &rows).await, ["foreign_key", "stored"]);
}
