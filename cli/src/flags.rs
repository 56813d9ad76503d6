//! Flags and values that several subcommands take.

use std::{ffi::OsString, path::Path, path::PathBuf, time::Duration};

use anyhow::Context;
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{ArgGroup, ValueHint};
use udsink_conformance::launch::Subject;

use crate::{peer::Target, terminal};

/// The sink to start.
#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Program {
    /// Run this container image, with Docker, in place of a command
    #[arg(long, conflicts_with = "command")]
    image: Option<String>,

    /// Set a variable for the sink, or pass on one of yours: an image inherits none. May be repeated
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variable)]
    env: Vec<(String, OsString)>,

    /// The sink's program and its arguments
    #[arg(last = true, value_hint = ValueHint::CommandName)]
    command: Vec<OsString>,
}

impl Program {
    pub(crate) fn subject(&self) -> Subject {
        self.with_env(match &self.image {
            Some(image) => Subject::image(image),
            None => Subject::command(&self.command),
        })
    }

    /// The values of `--env`, and the command's words.
    pub(crate) fn words_mut(&mut self) -> impl Iterator<Item = &mut OsString> {
        (self.env.iter_mut().map(|(_, value)| value)).chain(&mut self.command)
    }

    fn with_env(&self, subject: Subject) -> Subject {
        (self.env.iter()).fold(subject, |subject, (name, value)| subject.env(name, value))
    }
}

/// The sink to start, or to attach to.
#[derive(clap::Args)]
#[group(skip)]
#[command(group = ArgGroup::new("sink").args(["image", "socket_dir", "command"]).required(true).multiple(true))]
pub(crate) struct Sink {
    /// Where the sockets are [default: a temporary directory]. With no command or image, attach
    /// to the sink that is running there
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(crate) socket_dir: Option<PathBuf>,

    #[command(flatten)]
    program: Program,
}

impl Sink {
    pub(crate) fn target(&self) -> Target {
        let program = &self.program;
        match &self.socket_dir {
            Some(dir) if program.image.is_none() && program.command.is_empty() => {
                if !program.env.is_empty() {
                    terminal::note("--env does not reach a sink that is already running");
                }
                Target::Running(dir.clone())
            }
            _ => Target::new(program.subject()),
        }
    }

    /// Another sink, whose command line the user wrote as one flag's value, for the shell to read.
    pub(crate) fn shell(&self, line: &str) -> Target {
        Target::Start {
            subject: self
                .program
                .with_env(Subject::command(["/bin/sh", "-c", line])),
            name: line.to_owned(),
        }
    }
}

/// The usage of a subcommand that takes a [`Sink`]. clap's own leaves out the `--`.
pub(crate) fn usage(subcommand: &str) -> String {
    ["-- <COMMAND>...", "--image <IMAGE>", "--socket-dir <DIR>"]
        .map(|sink| format!("udsink {subcommand} [OPTIONS] {sink}"))
        .join("\n       ")
}

/// Reads `NAME=VALUE`, or `NAME` for its value here.
fn variable(text: &str) -> Result<(String, OsString), &'static str> {
    let (name, value) = match text.split_once('=') {
        Some(("", _)) => return Err("expected NAME=VALUE or NAME"),
        Some((name, value)) => (name, value.into()),
        None => (
            text,
            std::env::var_os(text).ok_or("no such variable is set: write NAME=VALUE")?,
        ),
    };
    Ok((name.to_owned(), value))
}

/// Reads the name of a file to write.
pub(crate) fn output() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| {
        if path.as_os_str() == "-" {
            return Err(
                "expected a file: stdout carries other text. For a file of this name, write ./-",
            );
        }
        Ok(path)
    })
}

/// Writes a file that a flag names.
pub(crate) fn write(file: &Path, text: &str) -> anyhow::Result<()> {
    std::fs::write(file, text).with_context(|| format!("cannot write {}", file.display()))
}

/// Empties the report files, so that a bad path costs no run and an old report is never taken for
/// this one.
pub(crate) fn clear_reports<'a>(
    reports: [&Option<PathBuf>; 2],
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> anyhow::Result<()> {
    let mut taken: Vec<_> = inputs.into_iter().flat_map(std::fs::canonicalize).collect();
    for file in reports.into_iter().flatten() {
        let clash = (file.canonicalize()).is_ok_and(|file| file.is_file() && taken.contains(&file));
        anyhow::ensure!(
            !clash,
            "a report would overwrite {}, which another flag names",
            file.display()
        );
        write(file, "")?;
        taken.extend(file.canonicalize());
    }
    Ok(())
}

/// Reads a time such as `500ms` or `2m`. A bare number is in seconds.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    const DAY: Duration = Duration::from_secs(24 * 60 * 60);
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    time.filter(|time| *time <= DAY)
        .ok_or_else(|| "expected a time of up to a day, such as 500ms, 10s or 2m".to_owned())
}
