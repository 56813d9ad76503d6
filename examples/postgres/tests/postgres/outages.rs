//! A database that is late, down, demoted, silent or busy loses and diverts nothing.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use udsink_testkit::postgres::{self, Cluster};

use crate::relay::Relay;
use crate::sink::{NO_RETRY, RETRY, Sink, TABLE, assert_stored_at_once, orders};

const COUNT: &str = "SELECT count(*) FROM orders";
const BREAKER_OPENS: &str = "breaker";

#[test]
#[ignore = "needs PostgreSQL"]
fn the_database_may_come_up_after_the_sink() {
    let cluster = Cluster::stopped();
    let mut sink = Sink::start(&cluster.url(), RETRY);
    sink.send(&orders(0..100));
    sink.wait_for_log("the database is not ready");
    sink.wait_for_log(BREAKER_OPENS);
    cluster.start();
    assert_eq!(sink.finish("").statuses(), ["on_success"; 100]);
    assert_eq!(cluster.query(COUNT), "100");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_crash_shows_in_the_metrics_and_loses_nothing() {
    let cluster = Cluster::new();
    let metrics = format!("127.0.0.1:{}", postgres::free_port());
    let env = [
        ("DATABASE_URL", &*cluster.url()),
        ("METRICS_LISTEN", &metrics),
    ];
    let mut sink = Sink::with_env(&env, RETRY);
    sink.send(&orders(0..700));
    cluster.wait_for(COUNT, "700");
    cluster.stop();
    sink.send(&orders(700..1400));
    udsink_testkit::wait_for("an open breaker and a failure in the metrics", || {
        let (mut scrape, mut page) = (TcpStream::connect(&metrics).unwrap(), String::new());
        scrape.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        scrape.read_to_string(&mut page).unwrap();
        let is_above_0 = |series| {
            let mut lines = page.lines().filter(|line| line.starts_with(series));
            lines.any(|line| !line.ends_with(" 0"))
        };
        let failures = r#"udsink_messages_total{status="failure"}"#;
        (is_above_0("udsink_breaker_open") && is_above_0(failures)).then_some(())
    });
    cluster.start();
    let run = sink.finish("");
    assert_eq!(run.statuses(), ["on_success"; 1400]);
    // The crash may also have cut off the reply to the commit before it.
    let attempts = run.results.iter().map(|result| result["attempts"].as_u64());
    assert!(attempts.max().flatten() > Some(1));
    assert_eq!(cluster.query(COUNT), "1400");
}

/// The address leads to a promoted standby, and the sink's open connections to the old primary.
fn fail_over(retire: impl FnOnce(&Cluster, &Relay)) {
    let old = Cluster::new();
    let (new, address) = (old.standby(), Relay::to(old.port));
    let mut sink = Sink::start(&postgres::url(address.port), RETRY);
    sink.send(&orders(0..1000));
    new.wait_for(COUNT, "1000");
    new.query("SELECT pg_promote()");
    retire(&old, &address);
    address.point_to(new.port);
    assert_eq!(
        sink.finish(&orders(1000..2000)).statuses(),
        ["on_success"; 2000]
    );
    assert_eq!([old.query(COUNT), new.query(COUNT)], ["1000", "2000"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn connections_to_a_server_that_turned_read_only_are_replaced() {
    fail_over(|old, _| {
        old.query("ALTER SYSTEM SET default_transaction_read_only = on");
        old.query("SELECT pg_reload_conf()");
        old.wait_for("SHOW transaction_read_only", "on");
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn connections_to_a_server_that_went_silent_are_replaced() {
    fail_over(|old, address| address.silence(old.port));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn of_several_hosts_the_primary_is_taken() {
    let primary = Cluster::new();
    let standby = primary.standby();
    let ports = [postgres::free_port(), standby.port, primary.port];
    let hosts = ports.map(|port| format!("127.0.0.1:{port}")).join(",");
    let sink = Sink::start(&format!("postgres://sink@{hosts}/postgres"), NO_RETRY);
    assert_stored_at_once(&sink.finish(&orders(0..3)), 3);
    assert_eq!(primary.query(COUNT), "3");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn hosts_that_accept_and_stay_silent_do_not_block_the_next() {
    let cluster = Cluster::new();
    // Together they take longer than one call may.
    let silent = [(); 4].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let hosts = silent
        .each_ref()
        .map(|host| host.local_addr().unwrap().to_string());
    let url = cluster
        .url()
        .replace('@', &format!("@{},", hosts.join(",")));
    let run = Sink::start(&url, RETRY).finish(&orders(0..3));
    assert_eq!(run.statuses(), ["on_success"; 3]);
    assert_eq!(cluster.query(COUNT), "3");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_that_takes_too_long_is_made_smaller() {
    let cluster = Cluster::new();
    cluster.query(&format!(
        "{TABLE} CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM pg_sleep(60) WHERE (SELECT count(*) FROM added) > 150;
            RETURN NULL;
        END $$;
        CREATE TRIGGER t AFTER INSERT ON orders REFERENCING NEW TABLE AS added EXECUTE FUNCTION f()"
    ));
    let run = Sink::start(&cluster.url(), RETRY).finish(&orders(0..200));
    assert_eq!(run.statuses(), ["on_success"; 200]);
    assert_eq!(cluster.query(COUNT), "200");
    // A failure would have been tried twice at full size.
    assert_eq!(cluster.shell("grep -c 'statement timeout' log"), "1");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_long_lock_leaves_no_statement_waiting_on_the_server() {
    let cluster = Cluster::new();
    cluster.query(TABLE);
    let mut migration = cluster
        .psql("postgres")
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    writeln!(migration.stdin.as_ref().unwrap(), "BEGIN; LOCK orders;").unwrap();
    let locks = "SELECT count(*) FROM pg_locks WHERE relation = 'orders'::regclass";
    cluster.wait_for(locks, "1");

    let run = Sink::start(&cluster.url(), NO_RETRY).finish(&orders(0..3));
    assert_eq!(run.statuses(), ["dropped"; 3]);
    cluster.wait_for(locks, "1");
    migration.wait().unwrap();
    assert_eq!(cluster.query(COUNT), "0");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn one_connection_is_enough() {
    let cluster = Cluster::new();
    cluster.query(&format!(
        "{TABLE} CREATE ROLE app LOGIN CONNECTION LIMIT 1; GRANT ALL ON orders TO app"
    ));
    let url = cluster.url().replace("sink@", "app@");
    let run = Sink::start(&url, &["--batch-size", "5000"]).finish(&orders(0..10_000));
    assert_eq!(run.statuses(), ["on_success"; 10_000]);
    assert_eq!(cluster.query(COUNT), "10000");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_crash_loses_nothing_where_commits_are_asynchronous() {
    let cluster = Cluster::stopped();
    cluster.shell(
        "printf 'synchronous_commit = off\nwal_writer_delay = 10s\n' >>data/postgresql.conf",
    );
    cluster.start();
    assert_stored_at_once(
        &Sink::start(&cluster.url(), NO_RETRY).finish(&orders(0..3)),
        3,
    );
    cluster.stop();
    cluster.start();
    assert_eq!(cluster.query(COUNT), "3");
}
