//! What became of the messages: the results file, the progress line and the summary.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::{fmt, fs::File, path::Path, time::Instant};

use anyhow::Context;
use indicatif::HumanCount;
use serde::Serialize;
use udsink::testing::Fate;

use super::{args::Args, commonest::Commonest};
use crate::error::Failed;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    Success,
    OnSuccess,
    Fallback,
    Serve,
    Nack,
    Dropped,
    Failed,
}

impl From<Fate> for Status {
    fn from(fate: Fate) -> Self {
        match fate {
            Fate::Success => Self::Success,
            Fate::OnSuccess => Self::OnSuccess,
            Fate::Fallback => Self::Fallback,
            Fate::Serve => Self::Serve,
            Fate::Nack => Self::Nack,
            Fate::Dropped => Self::Dropped,
            _ => Self::Failed,
        }
    }
}

impl Status {
    /// Its name, and what it means.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Success => ("success", "stored"),
            Self::OnSuccess => ("on_success", "stored, and passed to the on-success sink"),
            Self::Fallback => ("fallback", "sent to the fallback sink"),
            Self::Serve => ("serve", "answered, for the serving store"),
            Self::Nack => (
                "nack",
                "not stored, but printed: there is no source to take them back",
            ),
            Self::Dropped => ("dropped", "out of retries, and discarded"),
            Self::Failed => ("failed", "not settled"),
        }
    }
}

/// A line of the results file.
#[derive(Serialize)]
pub(super) struct Row<'a> {
    pub(super) id: &'a str,
    pub(super) line: u64,
    pub(super) status: Status,
    pub(super) attempts: u32,
    pub(super) error: Option<&'a str>,
    /// Why it was diverted to the fallback sink.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reason_kind: Option<&'a str>,
}

pub(super) struct Summary {
    results: Option<(String, BufWriter<File>)>,
    has_fallback: bool,
    has_on_success: bool,
    start: Instant,
    statuses: BTreeMap<Status, u64>,
    retried: u64,
    errors: Commonest,
    reasons: Commonest,
}

impl Summary {
    pub(super) fn new(args: &Args) -> anyhow::Result<Self> {
        let create = |path: &Path| {
            let failure = format!("cannot write {}", path.display());
            let mut options = File::options();
            // A reason may quote a payload, so other users may not read a new file.
            options.write(true).create(true).truncate(true).mode(0o660);
            let file = options.open(path).context(failure.clone())?;
            anyhow::Ok((failure, BufWriter::new(file)))
        };
        Ok(Self {
            results: args.results.as_deref().map(create).transpose()?,
            has_fallback: args.fallback.is_some(),
            has_on_success: args.on_success.is_some(),
            start: Instant::now(),
            statuses: BTreeMap::new(),
            retried: 0,
            errors: Commonest::default(),
            reasons: Commonest::default(),
        })
    }

    /// Leaves the time that the sinks took to come up out of the summary.
    pub(super) fn restart_clock(&mut self) {
        self.start = Instant::now();
    }

    pub(super) fn add(&mut self, rows: &[Row<'_>]) -> anyhow::Result<()> {
        for row in rows {
            *self.statuses.entry(row.status).or_default() += 1;
            self.retried += u64::from(row.attempts > 1);
            self.errors.add(None, row.error, row.line);
            self.reasons.add(row.reason_kind, row.reason, row.line);
        }
        let Some((failure, file)) = &mut self.results else {
            return Ok(());
        };
        let write = |row| {
            serde_json::to_writer(&mut *file, row)?;
            file.write_all(b"\n")
        };
        rows.iter()
            .try_for_each(write)
            .and_then(|()| file.flush())
            .with_context(|| failure.clone())
    }

    pub(super) fn total(&self) -> u64 {
        self.statuses.values().sum()
    }

    /// Fails if a message was neither stored nor given to another sink, so that a script does not
    /// go on to delete the only copy.
    pub(super) fn all_ended_in_a_sink(&self) -> Result<(), Failed> {
        let count = |status| self.statuses.get(&status).copied().unwrap_or(0);
        let diverted = count(Status::Fallback) * u64::from(!self.has_fallback);
        let remedy = match diverted {
            0 => "Send them again",
            _ => "To keep diverted messages, name a sink for them with --fallback",
        };
        match diverted + count(Status::Nack) {
            0 => Ok(()),
            unstored => Err(Failed(format!(
                "{} of {} ended in no sink, so keep the input. {remedy}",
                HumanCount(unstored),
                self.messages(),
            ))),
        }
    }

    fn messages(&self) -> String {
        let plural = if self.total() == 1 { "" } else { "s" };
        format!("{} message{plural}", HumanCount(self.total()))
    }

    fn heading(&self) -> String {
        let seconds = self.start.elapsed().as_secs_f64();
        format!("{} in {seconds:.1} s", self.messages())
    }

    pub(super) fn progress(&self) -> String {
        let counts = self.statuses.iter();
        counts.fold(self.heading(), |line, (status, &count)| {
            format!("{line}, {} {}", HumanCount(count), status.words().0)
        })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.heading())?;
        if self.retried > 0 {
            write!(f, ", {} retried", HumanCount(self.retried))?;
        }
        let width = HumanCount(self.total()).to_string().len() + 2;
        for (status, &count) in &self.statuses {
            let (name, meaning) = status.words();
            let meaning = match status {
                Status::Fallback if !self.has_fallback => {
                    "not stored, but printed: there is no --fallback"
                }
                Status::OnSuccess if !self.has_on_success => {
                    "stored, and printed: there is no --on-success"
                }
                _ => meaning,
            };
            let count = HumanCount(count).to_string();
            write!(f, "\n{count:>width$}  {name:10}  {meaning}")?;
        }

        self.errors.write(f, "errors", width)?;
        self.reasons.write(f, "reasons for the fallback", width)
    }
}
