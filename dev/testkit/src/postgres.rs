//! A PostgreSQL cluster for one test. PostgreSQL's programs and `pgbouncer` must be on the path.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

/// A server on a loopback port. Its own queries go through the socket in its directory.
#[derive(Debug)]
pub struct Cluster {
    dir: TempDir,
    /// Where it listens on 127.0.0.1.
    pub port: u16,
}

impl Cluster {
    /// A running one, with the superuser `sink`, who needs no password.
    #[expect(clippy::new_without_default, reason = "it starts a server")]
    pub fn new() -> Self {
        let cluster = Self::stopped();
        cluster.start();
        cluster
    }

    /// One that has yet to be started.
    pub fn stopped() -> Self {
        let cluster = Self::empty();
        cluster.shell("initdb -D data -U sink -A trust -E UTF8 --no-locale --no-sync");
        cluster
    }

    /// A streaming replica of this one.
    pub fn standby(&self) -> Self {
        let standby = Self::empty();
        let port = self.port;
        standby.shell(&format!(
            "pg_basebackup -D data -h 127.0.0.1 -p {port} -U sink -R -c fast --no-sync"
        ));
        standby.start();
        standby
    }

    fn empty() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let port = free_port();
        if is_root() {
            output(Command::new("chown").arg("postgres").arg(dir.path()));
        }
        Self { dir, port }
    }

    /// Starts the server, and waits until it is up.
    pub fn start(&self) {
        let options = format!("-k $PWD -h 127.0.0.1 -p {} -F", self.port);
        self.shell(&format!(r#"pg_ctl -D data -l log -o "{options}" start"#));
    }

    /// As a crash would.
    pub fn stop(&self) {
        self.shell("pg_ctl -D data -m immediate stop");
    }

    /// Starts PgBouncer in transaction mode, with two connections to share, and gives its port.
    pub fn pgbouncer(&self) -> u16 {
        let server = self.port;
        let port = free_port();
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={server} user=sink\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n\
             server_round_robin = 1\nlogfile = pgbouncer.log\npidfile = pgbouncer.pid\n"
        );
        std::fs::write(self.path("pgbouncer.ini"), settings).unwrap();
        self.shell("pgbouncer -d -q pgbouncer.ini");
        crate::wait_for("PgBouncer", || {
            std::net::TcpStream::connect(("127.0.0.1", port)).ok()
        });
        port
    }

    /// A file in the cluster's directory, which has `data` and `log`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// The URL of the database `postgres`, through the Unix socket.
    pub fn socket_url(&self) -> String {
        let directory = self.dir.path().display();
        let port = self.port;
        format!("postgres://sink@/postgres?host={directory}&port={port}")
    }

    /// The URL of the database `postgres`, through TCP.
    pub fn url(&self) -> String {
        url(self.port)
    }

    /// What psql prints, with `|` between columns.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.query_in("postgres", sql)
    }

    /// Like `query`, in another database.
    #[track_caller]
    pub fn query_in(&self, database: &str, sql: &str) -> String {
        output(self.psql(database).args(["-c", sql]))
    }

    /// psql, ready to connect.
    pub fn psql(&self, database: &str) -> Command {
        let mut psql = Command::new("psql");
        psql.args(["-XAtq", "-U", "sink", "-p", &self.port.to_string(), "-h"]);
        psql.arg(self.dir.path()).arg(database);
        psql
    }

    /// Waits until the query, which may fail meanwhile, gives this.
    #[track_caller]
    pub fn wait_for(&self, sql: &str, expected: &str) {
        crate::wait_for(&format!("{expected} from {sql}"), || {
            std::thread::sleep(std::time::Duration::from_millis(50));
            let output = self.psql("postgres").args(["-c", sql]).output().unwrap();
            (output.stdout.trim_ascii_end() == expected.as_bytes()).then_some(())
        });
    }

    /// Runs in the cluster's directory, and never as root, which PostgreSQL refuses.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let mut command = Command::new("setpriv");
        if is_root() {
            command.args(["--reuid=postgres", "--regid=postgres", "--clear-groups"]);
        }
        output(command.args(["sh", "-ec", script]).current_dir(&self.dir))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.shell("[ ! -f pgbouncer.pid ] || kill $(cat pgbouncer.pid)");
        if self.path("data/postmaster.pid").exists() {
            self.stop();
        }
    }
}

/// The URL of the database `postgres` behind this port.
pub fn url(port: u16) -> String {
    format!("postgres://sink@127.0.0.1:{port}/postgres")
}

/// Below the range that the kernel hands out, so that no connection takes it while a server is down.
pub fn free_port() -> u16 {
    use std::sync::atomic::{AtomicU32, Ordering};
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let next = || (std::process::id() * 100 + NEXT.fetch_add(1, Ordering::Relaxed)) % 10_000;
    std::iter::repeat_with(|| 20_000 + next() as u16)
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

fn is_root() -> bool {
    output(Command::new("id").arg("-u")) == "0"
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {errors}");
    String::from_utf8_lossy(&output.stdout).trim_end().into()
}
