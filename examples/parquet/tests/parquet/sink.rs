use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;
use udsink_testkit::{Run, wait_for};

pub const BINARY: &str = env!("CARGO_BIN_EXE_example-parquet");

/// A window that no test sees the end of. A start with another length closes it.
pub const NEVER: &str = "3000000000";

pub type Env = Vec<(&'static str, String)>;

/// The sink under `udsink run`, which keeps it up until it is finished or killed.
pub struct Sink {
    udsink: Child,
    dir: TempDir,
}

impl Sink {
    pub fn start(destination: &Env, state: &Path, seconds: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut udsink = udsink_testkit::udsink();
        let udsink = isolate(&mut udsink)
            .args(["run", "--format", "records", "--results", "results", "--"])
            .args(["sh", "-c", r#"echo $$ >pid; exec "$0""#, BINARY])
            .envs(destination.clone())
            .env("STATE_DIR", state)
            .env("WINDOW_SECONDS", seconds)
            .current_dir(&dir)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(File::create(dir.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        Self { udsink, dir }
    }

    /// Leaves the records, all acknowledged, in one open window. A stop would deliver it.
    pub fn collect(destination: &Env, state: &Path, records: &str) {
        let mut sink = Self::start(destination, state, NEVER);
        sink.send(records);
        let count = records.lines().count();
        sink.wait_for_results(count);
        assert_eq!(sink.kill().statuses(), vec!["success"; count]);
    }

    /// Delivers what [`collect`](Self::collect) left, and gives the sink's peak memory in MiB.
    pub fn deliver(destination: &Env, state: &Path) -> u64 {
        let sink = Self::start(destination, state, "1");
        sink.wait_for_log("written");
        let status = fs::read_to_string(format!("/proc/{}/status", sink.read("pid").trim()));
        let status = status.unwrap();
        let peak = status
            .split("VmHWM:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next();
        sink.finish();
        peak.unwrap().parse::<u64>().unwrap() >> 10
    }

    pub fn send(&mut self, records: &str) {
        let input = self.udsink.stdin.as_mut().unwrap();
        input.write_all(records.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_for(text, || self.read("log").contains(text).then_some(()));
    }

    #[track_caller]
    pub fn wait_for_results(&self, count: usize) {
        let results = || fs::read_to_string(self.dir.path().join("results")).unwrap_or_default();
        wait_for("results", || {
            (results().lines().count() == count).then_some(())
        });
    }

    pub fn kill(mut self) -> Run {
        let kill = format!("kill -KILL {}", self.read("pid"));
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
        self.udsink.wait().unwrap();
        self.run()
    }

    #[track_caller]
    pub fn finish(self) -> Run {
        self.finish_with(0)
    }

    #[track_caller]
    pub fn finish_with(mut self, exit_status: i32) -> Run {
        assert_eq!(self.udsink.wait().unwrap().code(), Some(exit_status));
        self.run()
    }

    fn run(&self) -> Run {
        let results = self.read("results");
        Run {
            results: results.lines().map(|line| line.parse().unwrap()).collect(),
            stdout: String::new(),
            stderr: self.read("log"),
        }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.dir.path().join(name)).unwrap()
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.read("log"));
        }
        let _ = self.udsink.kill();
        let _ = self.udsink.wait();
    }
}

/// Keeps a developer's own `AWS_*` variables and proxies out of a test.
pub fn isolate(command: &mut Command) -> &mut Command {
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
}

/// Clicks of 4 KB that do not compress. Each one's user is its number.
pub fn clicks(numbers: Range<u32>) -> String {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let digits = |index: u32| format!("{:016x}", hasher.hash_one(index));
    let noise: String = (0..100_000).map(digits).collect();
    let click = |number: u32| {
        let url = &noise[number as usize * 4001 % (noise.len() - 4000)..][..4000];
        let time = "2025-03-01T09:30:00Z";
        format!(r#"{{"value":{{"user":"{number}","url":"/{url}","clicked_at":"{time}"}}}}"#) + "\n"
    };
    numbers.map(click).collect()
}
