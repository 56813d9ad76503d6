//! Flags and values that several subcommands take.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, ValueHint};
use udsink_conformance::{input::Format, launch::Subject};

use crate::peer::Target;

/// The sink that a subcommand drives.
#[derive(clap::Args)]
#[group(skip)]
#[command(group = ArgGroup::new("sink").args(["image", "socket_dir", "command"]).required(true).multiple(true))]
pub(crate) struct Sink {
    /// Run this container image, with Docker, in place of a command
    #[arg(long, conflicts_with = "command")]
    image: Option<String>,

    /// Where the sockets are [default: a temporary directory]. With no command or image, attach
    /// to the sink that is running there
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(crate) socket_dir: Option<PathBuf>,

    /// Set a variable for the sink, or pass on one of yours: an image inherits none
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variable)]
    env: Vec<(String, OsString)>,

    /// The sink's program and its arguments
    #[arg(last = true, value_hint = ValueHint::CommandName)]
    command: Vec<OsString>,
}

impl Sink {
    pub(crate) fn target(&self) -> Target {
        match (&self.image, &self.socket_dir) {
            (Some(image), _) => Target::new(self.with_env(Subject::image(image))),
            (None, Some(dir)) if self.command.is_empty() => Target::Running(dir.clone()),
            _ => Target::new(self.with_env(Subject::command(&self.command))),
        }
    }

    /// Another sink, whose command line the user wrote as one flag's value, for the shell to read.
    pub(crate) fn shell(&self, line: &str) -> Target {
        Target::Start {
            subject: self.with_env(Subject::command(["/bin/sh", "-c", line])),
            name: line.to_owned(),
        }
    }

    fn with_env(&self, subject: Subject) -> Subject {
        (self.env.iter()).fold(subject, |subject, (name, value)| subject.env(name, value))
    }
}

/// The usage of a subcommand that takes a [`Sink`]. clap's own leaves out the `--`.
pub(crate) fn usage(subcommand: &str) -> String {
    ["-- <COMMAND>...", "--image <IMAGE>", "--socket-dir <DIR>"]
        .map(|sink| format!("udsink {subcommand} [OPTIONS] {sink}"))
        .join("\n       ")
}

/// Reads `NAME=VALUE`, or `NAME` for its value here.
pub(crate) fn variable(text: &str) -> Result<(String, OsString), &'static str> {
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

/// Reads `--format`, and lists its values in help and completions.
pub(crate) fn format() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new([
        PossibleValue::new("lines").help("Each line is a value"),
        PossibleValue::new("records").help(
            "JSON Lines with `value` or `value_base64`, and optional `id`, `keys`, `headers`, \
             `event_time`, `watermark` and `user_metadata`",
        ),
    ])
    .try_map(|name| name.parse::<Format>())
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
