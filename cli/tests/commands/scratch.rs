//! A scratch directory in which `udsink` runs with the scripted sink.

use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::{fs, io::Write};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use udsink_testkit::wait_for;

use crate::{scripted, sdk_sink};

pub(crate) struct Scratch(tempfile::TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `udsink` with these words. `SCRIPTED` stands for the scripted sink's command: as it is after
    /// `--`, and as one word before. `SDK` stands for the sink on the SDK in the same way.
    pub(crate) fn udsink(&self, words: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_udsink").into());
        let (flags, sink) = words.split_once(" -- ").unwrap_or((words, ""));
        let this = std::env::current_exe().unwrap();
        let [line, sdk_line] = [scripted::ARGS, sdk_sink::ARGS]
            .map(|args| format!("exec '{}' {}", this.display(), args.join(" ")));
        command.args(flags.split(' ').map(|word| match word {
            "SCRIPTED" => &line,
            "SDK" => &sdk_line,
            _ => word,
        }));
        match sink {
            "" => &mut command,
            "SCRIPTED" => command.arg("--").arg(this).args(scripted::ARGS),
            "SDK" => command.arg("--").arg(this).args(sdk_sink::ARGS),
            script => command.args(["--", "sh", "-c", &script.replace("SCRIPTED", &line)]),
        };
        command
    }

    /// `udsink run` with these words, on a file that holds `input`.
    pub(crate) fn run(&self, words: &str, input: &str) -> Command {
        fs::write(self.path("input"), input).unwrap();
        self.udsink(&format!(
            "run --input input --results results --backoff 0 {words}"
        ))
    }

    /// `udsink run` with these words, on a pipe that stays open.
    pub(crate) fn run_on_pipe(&self, words: &str, input: &str) -> Running {
        let mut run = self.udsink(&format!("run --results results {words}"));
        let errors = fs::File::create(self.path("stderr")).unwrap();
        let mut run = run.stdin(Stdio::piped()).stderr(errors).spawn().unwrap();
        run.stdin
            .as_mut()
            .unwrap()
            .write_all(input.as_bytes())
            .unwrap();
        Running(run)
    }

    /// Waits until a run on a pipe exits.
    #[track_caller]
    pub(crate) fn ends(&self, run: &mut Running, status: i32) -> Printed {
        let output = Output {
            status: wait_for("the run to end", || run.0.try_wait().unwrap()),
            stdout: Vec::new(),
            stderr: self.read("stderr").into(),
        };
        Printed::of(output, status)
    }

    /// Each line of the results, as `status/attempts`.
    pub(crate) fn results(&self) -> Vec<String> {
        (json_lines(&self.read("results")).iter())
            .map(|row| format!("{}/{}", row["status"].as_str().unwrap(), row["attempts"]))
            .collect()
    }

    /// One field of the messages that the scripted sinks of `role` have got, batch by batch.
    pub(crate) fn got(&self, role: &str, field: &str) -> Value {
        (self.batches(role).iter())
            .map(|batch| {
                batch
                    .iter()
                    .map(|message| message[field].clone())
                    .collect::<Value>()
            })
            .collect()
    }

    /// Starts the scripted sink with its socket in this directory.
    pub(crate) fn running_sink(&self) -> Running {
        let mut command = self.command(std::env::current_exe().unwrap());
        command.env("UDSINK_SOCKET_DIR", self.0.path());
        Running(command.args(scripted::ARGS).spawn().unwrap())
    }

    fn command(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).stdin(Stdio::null());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env("SCRIPTED_JOURNAL", self.path("journal"));
        command
    }

    fn journal(&self) -> Vec<Value> {
        let journal = fs::read_to_string(self.path("journal")).unwrap_or_default();
        json_lines(&journal[..journal.rfind('\n').unwrap_or(0)])
    }

    /// The batches that the scripted sinks of `role` have got.
    pub(crate) fn batches(&self, role: &str) -> Vec<Vec<Value>> {
        (self.journal().iter())
            .filter(|entry| entry["role"] == role)
            .filter_map(|entry| entry["batch"].as_array().cloned())
            .collect()
    }

    /// How many streams the scripted sinks have seen closed, and not broken.
    pub(crate) fn closed(&self) -> usize {
        self.journal()
            .iter()
            .filter(|entry| entry["closed"] == true)
            .count()
    }

    /// The socket directory of each scripted sink that was started.
    pub(crate) fn directories(&self) -> Vec<String> {
        let journal = self.journal();
        let dirs = journal.iter().filter_map(|entry| entry["dir"].as_str());
        dirs.map(String::from).collect()
    }

    /// How many scripted sinks were started. It waits until they and their directories are gone.
    pub(crate) fn departed(&self) -> usize {
        let mut starts = self.journal();
        starts.retain(|entry| entry["pid"].is_number());
        for start in &starts {
            let dir = PathBuf::from(start["dir"].as_str().unwrap());
            wait_for("a scripted sink to go", || {
                let pid = start["pid"].to_string();
                // One that nobody has reaped has no command line.
                let alive =
                    fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty());
                (!alive && (dir.starts_with(&self.0) || !dir.exists())).then_some(())
            });
        }
        starts.len()
    }
}

pub(crate) fn json_lines(text: &str) -> Vec<Value> {
    (text.lines())
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// A process that dies with the test.
pub(crate) struct Running(pub(crate) Child);

impl Running {
    pub(crate) fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id().try_into().unwrap()), signal).unwrap();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// What a command printed.
pub(crate) struct Printed {
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Printed {
    #[track_caller]
    pub(crate) fn of(output: Output, status: i32) -> Self {
        let [out, err] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert_eq!(output.status.code(), Some(status), "{out}\n{err}");
        Self { out, err }
    }

    /// Checks stderr, whatever its spacing.
    #[track_caller]
    pub(crate) fn says(&self, text: &str) -> &Self {
        let words = self.err.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(words.contains(text), "no {text:?} in:\n{}", self.err);
        self
    }
}

pub(crate) trait Exits {
    fn exits(&mut self, status: i32) -> Printed;
}

impl Exits for Command {
    #[track_caller]
    fn exits(&mut self, status: i32) -> Printed {
        Printed::of(self.output().unwrap(), status)
    }
}
