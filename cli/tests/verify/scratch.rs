//! A directory in which `udsink verify` runs.

use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::{fs, net::SocketAddr};

use serde_json::Value;

use crate::{destination, sinks};

pub(crate) struct Scratch(tempfile::TempDir);

/// How a run ended.
pub(crate) struct Run {
    pub(crate) out: String,
    pub(crate) err: String,
    /// `Null` if there is none.
    pub(crate) report: Value,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        scratch.write("input", r#"{"id":{{mark}}}"#);
        fs::create_dir(scratch.path("tmp")).unwrap();
        scratch
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Starts an HTTP server that stores in `out`.
    pub(crate) fn destination(&self) -> SocketAddr {
        destination::start(&self.path("out"))
    }

    /// `udsink verify` with these flags, as a shell splits them, and with the usual ones that they lack.
    pub(crate) fn command(&self, flags: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_udsink"));
        command.arg("verify").current_dir(&self.0);
        for (flag, value) in [
            ("--input", "input"),
            ("--read", "cat out"),
            ("--json", "json"),
        ] {
            if !flags.contains(flag) {
                command.args([flag, value]);
            }
        }
        command.args(shell_words::split(flags).unwrap());
        command.env("TMPDIR", self.path("tmp"));
        command.stdin(Stdio::null());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// The same, on one of [`sinks`].
    pub(crate) fn command_for(&self, sink: &str, flags: &str) -> Command {
        let mut command = self.command(flags);
        command.env("VERIFY_SINK", sink).arg("--");
        command
            .arg(std::env::current_exe().unwrap())
            .args(sinks::ARGS);
        command
    }

    #[track_caller]
    pub(crate) fn verify(&self, sink: &str, flags: &str, status: i32) -> Run {
        self.ended(self.command_for(sink, flags).output().unwrap(), status)
    }

    /// On a sink that posts to a new destination, through the proxy.
    #[track_caller]
    pub(crate) fn verify_http(&self, sink: &str, flags: &str, status: i32) -> Run {
        let proxy = format!("--proxy http://{}", self.destination());
        let flags = format!("{proxy} --env DESTINATION={{{{proxy}}}} {flags}");
        self.verify(sink, &flags, status)
    }

    /// Checks a run's exit status, and that it has left no process and no temporary file.
    #[track_caller]
    pub(crate) fn ended(&self, output: Output, status: i32) -> Run {
        let [out, err] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert_eq!(output.status.code(), Some(status), "{out}\n{err}");
        assert_eq!(fs::read_dir(self.path("tmp")).unwrap().count(), 0);
        for pid in self.read("pids").lines() {
            udsink_testkit::wait_for("a child to go", || {
                // One that nobody has reaped has no working directory.
                let dir = fs::read_link(format!("/proc/{pid}/cwd"));
                (!dir.is_ok_and(|dir| dir == self.0.path())).then_some(())
            });
        }
        // For `--show-output`: the verdict, with the seed and the time.
        println!("{}", out.lines().last().unwrap_or_default());
        let report = self.read("json").parse().unwrap_or_default();
        Run { out, err, report }
    }
}

impl Run {
    #[track_caller]
    pub(crate) fn count(&self, name: &str) -> u64 {
        self.report[name].as_u64().unwrap()
    }

    /// One field of each element of a list in the report.
    #[track_caller]
    pub(crate) fn each(&self, list: &str, pointer: &str) -> Vec<Value> {
        let all = self.report[list].as_array().unwrap().iter();
        all.map(|element| element.pointer(pointer).unwrap().clone())
            .collect()
    }

    #[track_caller]
    pub(crate) fn says(&self, text: &str) -> &Self {
        let all = format!("{}{}", self.err, self.out);
        let words = all.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(words.contains(text), "no {text:?} in:\n{all}");
        self
    }
}

/// Tries the first 2 seeds, or `VERIFY_SEEDS`: a few at a time, because a run mostly waits.
pub(crate) fn on_each_seed(test: impl Fn(u64) + Sync) {
    let last = std::env::var("VERIFY_SEEDS").map_or(2, |count| count.parse().unwrap());
    std::thread::scope(|scope| {
        for first in 1..=4 {
            let test = &test;
            scope.spawn(move || (first..=last).step_by(4).for_each(test));
        }
    });
}
