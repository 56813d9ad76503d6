//! Each test has a PostgreSQL cluster of its own. `initdb`, `pg_ctl` and `psql` must be on the path.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use tempfile::TempDir;
use udsink_testkit::{Example, wait_for};

const BINARY: &str = env!("CARGO_BIN_EXE_example-postgres");

/// It listens only on a socket in its own directory.
struct Cluster(TempDir);

impl Cluster {
    fn new() -> Self {
        let cluster = Self(tempfile::tempdir().unwrap());
        cluster.shell("[ $(id -u) != 0 ] || chown postgres .");
        cluster.as_owner("initdb -D data -U sink -A trust -E UTF8 --no-locale --no-sync");
        cluster.start();
        cluster
    }

    fn start(&self) {
        self.as_owner(r#"pg_ctl -D data -l log -o "-k $PWD -h ''" start"#);
    }

    /// As a crash would.
    fn stop(&self) {
        self.as_owner("pg_ctl -D data -m immediate stop");
    }

    fn url(&self) -> String {
        format!("postgres://sink@/postgres?host={}", self.0.path().display())
    }

    fn query(&self, sql: &str) -> String {
        self.shell(&format!("psql -XAt -h $PWD -U sink postgres -c \"{sql}\""))
    }

    /// How many orders there are, or `None` before the table is made.
    fn count(&self) -> Option<u32> {
        let exists = self.query("SELECT to_regclass('orders') IS NOT NULL") == "t";
        exists.then(|| self.query("SELECT count(*) FROM orders").parse().unwrap())
    }

    /// PostgreSQL refuses to run as root.
    fn as_owner(&self, command: &str) {
        let switch =
            "$([ $(id -u) != 0 ] || echo setpriv --reuid postgres --regid postgres --clear-groups)";
        self.shell(&format!("{switch} {command}"));
    }

    fn shell(&self, script: &str) -> String {
        let output = Command::new("sh")
            .args(["-c", script])
            .current_dir(&self.0)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{script}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout)
            .unwrap()
            .trim_end()
            .to_owned()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if self.0.path().join("data/postmaster.pid").exists() {
            self.stop();
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn bad_rows_go_to_the_fallback_alone_and_a_replay_adds_nothing() {
    let cluster = Cluster::new();
    let sink = Example {
        binary: BINARY,
        env: &[("DATABASE_URL", &cluster.url())],
    };
    for _ in 0..2 {
        let run = sink.run("orders.jsonl", &[]);
        assert_eq!(
            run.statuses(),
            [
                "on_success",
                "fallback",
                "fallback",
                "on_success",
                "on_success",
                "fallback"
            ]
        );
        assert_eq!(
            cluster.query("SELECT id, customer, cents FROM orders ORDER BY id"),
            "A-1|c1|1300\nA-4|'); DROP TABLE orders; --|499"
        );
    }
    sink.check("orders.jsonl", &[]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn of_an_orders_versions_the_latest_stays() {
    let cluster = Cluster::new();
    let sink = Example {
        binary: BINARY,
        env: &[("DATABASE_URL", &cluster.url())],
    };
    let input = cluster.0.path().join("input");
    let version = |(day, cents)| {
        format!(
            r#"{{"event_time":"2025-01-0{day}T00:00:00Z","value":{{"id":"A","customer":"c","cents":{cents}}}}}"#
        ) + "\n"
    };
    std::fs::write(&input, [(2, 10), (2, 20), (1, 30)].map(version).concat()).unwrap();
    for batch_size in ["3", "1"] {
        assert_eq!(
            sink.run(&input, &["--batch-size", batch_size]).statuses(),
            ["on_success"; 3]
        );
        assert_eq!(cluster.query("SELECT cents FROM orders"), "20");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_outage_loses_and_diverts_nothing() {
    let cluster = Cluster::new();
    let metrics = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    let sink = Example {
        binary: BINARY,
        env: &[
            ("DATABASE_URL", &cluster.url()),
            ("METRICS_LISTEN", &metrics),
        ],
    };
    let input = cluster.0.path().join("input");
    cluster.shell("mkfifo input");
    let run = std::thread::scope(|scope| {
        let run = scope.spawn(|| sink.run(&input, &["--retries", "600"]));
        let mut pipe = std::fs::File::create(&input).unwrap();
        let mut feed = |ids: std::ops::Range<u32>| {
            for id in ids {
                writeln!(
                    pipe,
                    r#"{{"value":{{"id":"{id}","customer":"c","cents":1}}}}"#
                )
                .unwrap();
            }
        };
        feed(0..700);
        wait_for("the first orders", || {
            cluster.count().filter(|&count| count == 700)
        });
        cluster.stop();
        feed(700..1400);
        wait_for("a failure in the metrics", || {
            let (mut scrape, mut page) = (TcpStream::connect(&metrics).unwrap(), String::new());
            scrape.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
            scrape.read_to_string(&mut page).unwrap();
            page.contains(r#"udsink_messages_total{status="failure"}"#)
                .then_some(())
        });
        cluster.start();
        drop(pipe);
        run.join().unwrap()
    });
    assert_eq!(run.statuses(), ["on_success"; 1400]);
    assert!(run.results[700]["attempts"].as_u64() > Some(1));
    assert_eq!(cluster.count(), Some(1400));
}
