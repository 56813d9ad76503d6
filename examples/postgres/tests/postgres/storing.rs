//! What ends up in the table.

use udsink_testkit::Example;

use udsink_testkit::postgres::{self, Cluster};

use crate::sink::{BINARY, NO_RETRY, Sink, TABLE, assert_stored_at_once, order, orders};

#[test]
#[ignore = "needs PostgreSQL"]
fn bad_rows_go_to_the_fallback_alone_and_a_replay_adds_nothing() {
    let cluster = Cluster::new();
    let sink = Example {
        binary: BINARY,
        env: &[("DATABASE_URL", &cluster.socket_url())],
    };
    let (good, bad) = ("on_success", "fallback");
    for _ in 0..2 {
        let run = sink.run("orders.jsonl", &[]);
        assert_eq!(run.statuses(), [good, bad, bad, good, good, bad]);
        assert_eq!(
            cluster.query("SELECT id, customer, cents FROM orders ORDER BY id"),
            "A-1|c1|1300\nA-4|'); DROP TABLE orders; --|499"
        );
    }
    sink.check("orders.jsonl", &[]);
}

fn version(day: u8, cents: i64) -> String {
    let value = format!(r#"{{"id":"A","customer":"c","cents":{cents}}}"#);
    format!(r#"{{"keys":["A"],"event_time":"2025-01-0{day}T00:00:00Z","value":{value}}}"#) + "\n"
}

#[test]
#[ignore = "needs PostgreSQL"]
fn of_an_orders_versions_the_latest_stays() {
    let cluster = Cluster::new();
    let input = [version(2, 10), version(2, 20), version(1, 30)].concat();
    for batch_size in ["3", "1"] {
        let run = Sink::start(&cluster.url(), &["--batch-size", batch_size]).finish(&input);
        assert_stored_at_once(&run, 3);
        assert_eq!(cluster.query("DELETE FROM orders RETURNING cents"), "20");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_redelivery_is_no_update() {
    let cluster = Cluster::new();
    let written = || {
        Sink::start(&cluster.url(), &[]).finish(&version(1, 10));
        cluster.query("SELECT xmin, cents FROM orders")
    };
    assert_eq!(written(), written());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_role_that_may_not_create_tables_can_fill_one() {
    let cluster = Cluster::new();
    cluster.query(&format!(
        "{TABLE} REVOKE CREATE ON SCHEMA public FROM PUBLIC;
        CREATE ROLE app LOGIN; GRANT SELECT, INSERT, UPDATE ON orders TO app"
    ));
    // As a Secret made from a file has it.
    let url = cluster.url().replace("sink@", "app@") + "\n";
    assert_stored_at_once(&Sink::start(&url, NO_RETRY).finish(&orders(0..2)), 2);
    assert_eq!(cluster.query("SELECT count(*) FROM orders"), "2");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn three_replicas_behind_pgbouncer_get_no_error_but_for_a_bad_row() {
    let cluster = Cluster::new();
    let url = postgres::url(cluster.pgbouncer());
    // All three also write the same orders, one of them in reverse.
    let shared: Vec<_> = (9000..9300).map(|id| orders(id..id + 1)).collect();
    std::thread::scope(|scope| {
        for replica in 0..3 {
            let (url, mut shared) = (&url, shared.clone());
            if replica == 1 {
                shared.reverse();
            }
            scope.spawn(move || {
                let own = orders(replica * 1000..(replica + 1) * 1000);
                let sink = Sink::start(url, &["--batch-size", "100", "--retries", "0"]);
                assert_stored_at_once(&sink.finish(&(shared.concat() + &own)), 1300);
            });
        }
    });
    assert_eq!(cluster.query("SELECT count(*) FROM orders"), "3300");
    // The sink's own retries would hide these.
    assert_eq!(cluster.shell("grep ERROR log || true"), "");

    let run = Sink::start(&url, NO_RETRY).finish(&(orders(0..1) + &order("B", "c", -1)));
    assert_eq!(run.statuses(), ["on_success", "fallback"]);
    let setting = "psql -XAtc 'SHOW statement_timeout'";
    assert_eq!(
        cluster.shell(&format!("{setting} {url}; {setting} {url}")),
        "0\n0"
    );
}
