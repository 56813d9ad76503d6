use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::process::{Child, Stdio};

use tempfile::TempDir;
use udsink_testkit::{Run, wait_for};

pub const BINARY: &str = env!("CARGO_BIN_EXE_example-postgres");

/// The table as the sink would make it.
pub const TABLE: &str = "CREATE TABLE orders (
    id text PRIMARY KEY, customer text NOT NULL, cents bigint NOT NULL, event_time timestamptz NOT NULL
);";

/// Gives up at the sink's first failure, which comes after its own retries.
pub const NO_RETRY: &[&str] = &["--retries", "0", "--on-failure", "drop"];
pub const RETRY: &[&str] = &["--retries", "10"];

/// The sink under `udsink run`, fed while it runs.
pub struct Sink {
    udsink: Child,
    dir: TempDir,
}

impl Sink {
    pub fn start(url: &str, flags: &[&str]) -> Self {
        Self::with_env(&[("DATABASE_URL", url)], flags)
    }

    pub fn with_env(env: &[(&str, &str)], flags: &[&str]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let udsink = udsink_testkit::udsink()
            .args(["run", "--format", "records", "--results", "results"])
            .args(flags)
            .args(["--", "sh", "-c", r#"exec "$0" >sink.log 2>&1"#, BINARY])
            .env_remove("SSL_CERT_DIR")
            .env("HOME", dir.path())
            .envs(env.iter().copied())
            .current_dir(&dir)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(File::create(dir.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        Self { udsink, dir }
    }

    pub fn send(&mut self, records: &str) {
        let input = self.udsink.stdin.as_mut().unwrap();
        input.write_all(records.as_bytes()).unwrap();
    }

    /// What the sink itself has logged.
    pub fn log(&self) -> String {
        self.read("sink.log")
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.dir.path().join(file)).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_for(text, || self.log().contains(text).then_some(()));
    }

    /// Sends the last records, and gives the results, with the sink's log for `stdout`.
    #[track_caller]
    pub fn finish(mut self, records: &str) -> Run {
        self.send(records);
        // The status is 1 if a message was dropped, or diverted with no fallback sink.
        assert!(matches!(self.udsink.wait().unwrap().code(), Some(0 | 1)));
        let results = self.read("results");
        Run {
            results: results.lines().map(|line| line.parse().unwrap()).collect(),
            stdout: self.log(),
            stderr: self.read("log"),
        }
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}{}", self.log(), self.read("log"));
        }
        let _ = self.udsink.kill();
        let _ = self.udsink.wait();
    }
}

pub fn order(id: &str, customer: &str, cents: i64) -> String {
    format!(
        r#"{{"keys":["{id}"],"value":{{"id":"{id}","customer":"{customer}","cents":{cents}}}}}"#
    ) + "\n"
}

/// Sound orders, with the ids `A-0` and so on.
pub fn orders(numbers: Range<u32>) -> String {
    let order = |number| order(&format!("A-{number}"), "c1", 100);
    numbers.map(order).collect()
}

/// Every message was stored, and the engine sent none twice.
#[track_caller]
pub fn assert_stored_at_once(run: &Run, count: usize) {
    assert_eq!(run.statuses(), vec!["on_success"; count], "{}", run.stdout);
    let retried = run.results.iter().find(|result| result["attempts"] != 1);
    assert_eq!(retried, None);
}
