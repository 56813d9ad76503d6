//! `udsink check`: its flags, and where its report goes.

use std::path::{Path, PathBuf};
use std::{process::ExitCode, time::Duration};

use anyhow::{Context, ensure};
use clap::ValueHint;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use udsink_conformance::{Check, Profile, Role};

use crate::input::{self, Format, Reader};
use crate::{flags, signals::Signals, terminal};

#[derive(clap::Args)]
#[command(after_help = "\
The messages reach the sink's real destination: point it at one that you can spare.
A pattern is a case's id, or a group such as `batch`, and may have the wildcards * and ?.
The exit status is 0 if the sink passes, 1 if it fails or is interrupted, and 2 if it could not be checked.

Examples:
  udsink check --input sample.jsonl --format records -- target/debug/my-sink
  udsink check --roles primary,fallback --env DATABASE_URL --image my-sink:dev
  udsink check --socket-dir /var/run/numaflow -- python sink.py
  udsink check --profile sdk --list")]
#[command(mut_arg("command", |arg| arg.required_unless_present_any(["image", "list"])))]
pub(crate) struct Args {
    /// Which cases to run
    #[arg(long, default_value_t, value_parser = profile())]
    profile: Profile,

    /// Take the payloads from this file, or from stdin for `-` [default: a built-in one]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    input: Option<PathBuf>,

    /// How the input holds its messages [default: lines]
    #[arg(long, requires = "input")]
    format: Option<Format>,

    /// Run only the cases that match; may be repeated, or a list with commas
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    only: Vec<String>,

    /// Skip the cases that match; may be repeated, or a list with commas
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    skip: Vec<String>,

    /// Expect the cases in this file to fail: one pattern a line, with # before a comment
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    known_failing: Option<PathBuf>,

    /// The roles to check, of primary, fallback and on-success, with commas [default: primary,
    /// and all three in the sdk profile]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = role)]
    roles: Vec<Role>,

    /// The time limit of each case, the sink's start included
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = time_limit)]
    timeout: Duration,

    /// Fail on a broken SHOULD too
    #[arg(long)]
    strict: bool,

    /// List the cases and their rules, and run nothing
    #[arg(long, conflicts_with_all = ["json", "junit"])]
    list: bool,

    /// Write the report as JSON too
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = flags::output())]
    json: Option<PathBuf>,

    /// Write the report as JUnit XML too
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = flags::output())]
    junit: Option<PathBuf>,

    /// Where the sink puts its socket: /var/run/numaflow for other SDKs [default: a temporary
    /// directory, named in UDSINK_SOCKET_DIR]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    socket_dir: Option<PathBuf>,

    #[command(flatten)]
    program: flags::Program,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut check = args.check();
    let cases = check.cases()?;
    if args.list {
        let lines = (cases.into_iter())
            .map(|case| format!("{:<31}{:<8}{}\n", case.id, case.level, case.rule));
        terminal::print(lines.collect::<String>())?;
        return Ok(ExitCode::SUCCESS);
    }
    let inputs = [&args.input, &args.known_failing].into_iter().flatten();
    flags::clear_reports([&args.json, &args.junit], inputs)?;
    if let Some(path) = &args.input {
        check = with_input(check, path, args.format)?;
    }

    let mut printed = Ok(());
    let print = |text: &str| {
        if printed.is_ok() {
            printed = terminal::print(text);
        }
    };
    let mut signals = Signals::new("the last case")?;
    // Leaving this drops the check, which kills its sinks.
    let report = tokio::select! {
        report = check.run_printing(print) => report?,
        interrupted = signals.next() => return Err(interrupted.into()),
    };
    if let Some(file) = &args.json {
        flags::write(file, &report.to_json())?;
    }
    if let Some(file) = &args.junit {
        flags::write(file, &report.to_junit())?;
    }
    printed.context("cannot print the report")?;
    if args.profile == Profile::Sink {
        terminal::note(
            "this check saw only the protocol, and did not look at the destination. \
             To show that what the sink acknowledges is stored, run `udsink verify`",
        );
    }
    Ok(ExitCode::from(u8::from(!report.passed())))
}

/// Reads as much of the input as the check can use.
fn with_input(check: Check, path: &Path, format: Option<Format>) -> anyhow::Result<Check> {
    let (name, file) = input::open(Some(path))?;
    let mut entries = Reader::new(file, format).peekable();
    ensure!(entries.peek().is_some(), "{name} has no messages");

    let mut error = None;
    let entries = entries.map_while(|read| read.map_err(|cause| error = Some(cause)).ok());
    let check = check
        .messages(entries.map(|entry| entry.request()))
        .repeat_with("--input", path.display());
    match (error, format) {
        (Some(error), _) => Err(error).context(name),
        (None, Some(format)) => Ok(check.repeat_with("--format", format)),
        (None, None) => Ok(check),
    }
}

impl Args {
    fn check(&self) -> Check {
        let mut check = Check::new(self.program.subject())
            .profile(self.profile)
            .roles(self.roles.clone())
            .timeout(self.timeout)
            .strict(self.strict);
        check = self.only.iter().fold(check, Check::only);
        check = self.skip.iter().fold(check, Check::skip);
        check = self.known_failing.iter().fold(check, Check::known_failing);
        self.socket_dir.iter().fold(check, Check::socket_dir)
    }
}

fn profile() -> impl TypedValueParser<Value = Profile> {
    PossibleValuesParser::new([
        PossibleValue::new("sink").help("For a real sink, whatever it decides"),
        PossibleValue::new("sdk").help("For an SDK, through a scripted sink"),
    ])
    .try_map(|name| name.parse::<Profile>())
}

fn role(name: &str) -> Result<Role, udsink_proto::UnknownRole> {
    name.trim().parse()
}

fn time_limit(text: &str) -> Result<Duration, String> {
    match flags::duration(text)? {
        Duration::ZERO => Err("a case needs some time".to_owned()),
        limit => Ok(limit),
    }
}
