//! One run of `udsink verify`, and the audit after it.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use serde_json::json;

use crate::{audit, fault::Fault, message, names, report::Report, sink::Sink};

/// Only keeps a sink that hangs from hanging the test.
const TIME_LIMIT: &str = "2m";

/// One run.
#[derive(Debug, Clone, clap::Args)]
pub struct Plan {
    /// The number of messages.
    #[arg(long, default_value_t = 1_000_000)]
    pub messages: usize,
    /// The least number of faults, which are spread over the messages.
    #[arg(long, default_value_t = 500)]
    pub faults: usize,
    /// The kinds of fault, if not all that suit the sink.
    #[arg(long, value_delimiter = ',')]
    pub only: Vec<Fault>,
    /// Decides the batches' sizes, and the order and moments of the faults of `udsink verify`.
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

impl Plan {
    /// Runs the program `subject` as `sink`, in the empty directory `dir`. An error means that the
    /// run could not be finished: what it found is in the report.
    pub fn run(&self, udsink: &Path, subject: &Path, sink: Sink, dir: &Path) -> Result<Report> {
        let template = |key| json!({"keys": [key], "value": message::with_mark("{{mark}}")});
        let templates = ["k0", "k1", "k2", "k3"].map(|key| template(key).to_string());
        fs::write(dir.join("input"), templates.join("\n"))?;
        fs::create_dir(dir.join(names::FAULTS))?;

        let output = self.command(udsink, subject, sink, dir)?.output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let report = fs::read(dir.join("report.json")).unwrap_or_default();
        let mut report: Report = serde_json::from_slice(&report).context(said.into_owned())?;
        if let Some(why) = &report.unproved {
            bail!("{why}\n{}", report.stderr);
        }
        ensure!(report.diverted == 0, "messages were diverted");

        for entry in fs::read_dir(dir.join(names::FAULTS))? {
            let path = entry?.path();
            report
                .injected
                .extend(path.file_stem().map(|kind| kind.display().to_string()));
        }
        report.audits = audit::all(sink, dir)?;
        Ok(report)
    }

    fn command(&self, udsink: &Path, subject: &Path, sink: Sink, dir: &Path) -> Result<Command> {
        if let Some(fault) = self.only.iter().find(|fault| !fault.suits(sink)) {
            bail!("{sink} cannot have the fault {fault}");
        }
        let (outer, inner): (Vec<Fault>, Vec<Fault>) = Fault::value_variants()
            .iter()
            .filter(|fault| fault.suits(sink))
            .filter(|fault| self.only.is_empty() || self.only.contains(fault))
            .partition(|fault| fault.is_of_verify());
        let inner_count = self.faults * inner.len() / (inner.len() + outer.len());

        let (settle, read) = match sink {
            // These two show their last messages only when they stop.
            Sink::AcksEarly => ("0s", r#""$SUBJECT" $SINK . --print"#),
            Sink::HandlerAcksEarly => (
                "0s",
                r#""$SUBJECT" $SINK . --flush && "$SUBJECT" $SINK . --print"#,
            ),
            _ => (TIME_LIMIT, r#""$SUBJECT" $SINK . --print"#),
        };
        let mut command = Command::new(udsink);
        command.current_dir(dir);
        command
            .env("SUBJECT", subject)
            .env("SINK", sink.to_string());
        command.args([
            "verify",
            "--input=input",
            "--format=records",
            "--read",
            read,
        ]);
        command.args(["--streams=2", "--reuse-ids", "--json=report.json"]);
        command.args(["--timeout", TIME_LIMIT, "--settle", settle]);
        command.arg(format!("--messages={}", self.messages));
        command.arg(format!("--faults={}", self.faults - inner_count));
        command.arg(format!("--seed={}", self.seed));
        command.args(outer.iter().map(|fault| format!("--only={fault}")));
        command.arg("--").args(sink.command(subject, ".".as_ref()));
        if let Some(every) = self.messages.checked_div(inner_count) {
            command.arg(format!("--every={every}"));
            command.args(inner.iter().map(|fault| format!("--inject={fault}")));
        }
        Ok(command)
    }
}
