use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// An example's binary, driven by the `udsink` command with a file of records.
#[derive(Debug, Clone, Copy)]
pub struct Example<'a> {
    /// The sink.
    pub binary: &'a str,
    /// Its environment.
    pub env: &'a [(&'a str, &'a str)],
}

/// What `udsink run` gave.
#[derive(Debug)]
pub struct Run {
    /// The lines of `--results`.
    pub results: Vec<Value>,
    /// What the sinks and the command printed.
    pub stdout: String,
    /// What they logged.
    pub stderr: String,
}

impl Example<'_> {
    /// Runs `udsink run`, which must reach the end of the input. Its exit status must be 1 if a
    /// message ended in no sink, and else 0.
    #[track_caller]
    pub fn run(self, input: impl AsRef<Path>, flags: &[&str]) -> Run {
        let results = tempfile::NamedTempFile::new().expect("a temporary file");
        let mut command = self.udsink("run", input.as_ref());
        command.arg("--results").arg(results.path()).args(flags);
        let (status, stdout, stderr) = self.finish(command);
        let results = std::fs::read_to_string(results).expect("the results");
        let results = results
            .lines()
            .map(|line| line.parse().expect("JSON"))
            .collect();
        let run = Run {
            results,
            stdout,
            stderr: stderr.clone(),
        };
        let in_no_sink = |status: &&str| {
            *status == "nack" || (*status == "fallback" && !flags.contains(&"--fallback"))
        };
        let expected = i32::from(run.statuses().iter().any(in_no_sink));
        let as_expected =
            status == Some(expected) && stderr.contains("ended in no sink") == (expected == 1);
        assert!(as_expected, "status {status:?}\n{}\n{stderr}", run.stdout);
        run
    }

    /// Runs `udsink check --strict`, which must pass.
    #[track_caller]
    pub fn check(self, input: impl AsRef<Path>, flags: &[&str]) {
        let mut command = self.udsink("check", input.as_ref());
        command.args(["--strict", "--timeout", "120s"]).args(flags);
        let (status, stdout, stderr) = self.finish(command);
        assert_eq!(status, Some(0), "{stdout}\n{stderr}");
    }

    #[track_caller]
    fn udsink(self, verb: &str, input: &Path) -> Command {
        let mut command = crate::udsink();
        command
            .args([verb, "--format", "records", "--input"])
            .arg(input);
        command.envs(self.env.iter().copied());
        command
    }

    #[track_caller]
    fn finish(self, mut command: Command) -> (Option<i32>, String, String) {
        let output = command
            .args(["--", self.binary])
            .output()
            .expect("udsink starts");
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        (output.status.code(), stdout, stderr)
    }
}

impl Run {
    /// Each message's status, in the input's order.
    pub fn statuses(&self) -> Vec<&str> {
        self.results
            .iter()
            .filter_map(|result| result["status"].as_str())
            .collect()
    }
}
