//! The flags of `udsink verify`.

use std::{path::PathBuf, time::Duration};

use clap::builder::NonEmptyStringValueParser;
use clap::{ValueHint, value_parser};

use super::{fault::Fault, proxy::Destination};
use crate::{flags, input::Format};

const DEFAULT_MESSAGES: u32 = 3000;

const USAGE: &str = "\
udsink verify [OPTIONS] --input <FILE> --read <CMD> -- <COMMAND>...
       udsink verify [OPTIONS] --input <FILE> --read <CMD> --image <IMAGE>";

const BEFORE: &str =
    "The messages reach the sink's real destination: point it at one that you can spare.";

const AFTER: &str = r#"It sends marked messages, redelivers them as the engine does, and injects faults. Then it looks for every acknowledged mark in the output of --read.
To check updates and deletes, put {{key}} and {{version}} in the templates. One with {{key}} and no {{mark}} is a delete. For several tables, write {{key:TABLE}}.
The exit status is 0 if the sink passed, 1 if it failed or nothing was proved, and 2 for bad usage or if --read failed.

Examples:
  echo '{"id": {{mark}}}' > order.jsonl
  udsink verify --input order.jsonl --read 'cat out/*.jsonl' --env OUT_DIR=out -- ./my-sink
  udsink verify --input order.jsonl --read 'psql -Atc "select id from orders"' \
    --proxy localhost:5432 --env 'DATABASE_URL=postgres://app@{{proxy}}/shop' -- ./my-sink
  udsink verify --input order.jsonl --read 'cat out/*.jsonl' \
    --volume out:/out --env OUT_DIR=/out --image my-sink:dev"#;

const REFERENCE: &str = "\
Fields of --json:
  passed, verdict  Whether the sink passed, and the first of these that applies: lost, stale,
                   came_back, diverted, repeated, unproved, passed
  sent, redelivered, largest_batch, acknowledged, found, lost, stale, came_back, repeated, diverted
                   The counts of the printed report
  keys, deleted    How many keys had an acknowledged message, and how many ended with a delete
  seed, seconds, exactly_once, first_mark
                   Message N, counted from 1, has the mark first_mark + N - 1
  faults           For each: its `kind`, the `proxy` if that has a name, the first `message` of its
                   batch, whether it `hit` an unanswered batch or traffic at the proxy, and the
                   sink's `exit` status. The kind `exit` means that the sink exited by itself
  losses           For each group of failures: its `kind`, its size (in the field `lost`), the
                   nearest `fault`, the `cause`, and the first 20 `marks` and `keys`
  repeated_marks   The first 20 repeated marks
  exit             The exit status of the sink's last process
  unproved, stderr Why nothing was proved, and in that case the end of the sink's stderr
  notes            The notes of the printed report

Cases of --junit: run, nothing-lost, nothing-stale, nothing-diverted and nothing-repeated.";

#[derive(clap::Args)]
#[command(after_long_help = format!("{REFERENCE}\n\n{AFTER}"))]
#[command(before_help = BEFORE, after_help = AFTER, override_usage = USAGE)]
#[command(mut_arg("command", |arg| arg.required_unless_present("image")))]
pub(crate) struct Args {
    /// Template messages, or `-` for stdin. In each, {{mark}} becomes a number of 15 digits that
    /// no other message or run has, {{key}} one of the run's keys, and {{version}} a rising number
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(super) input: PathBuf,

    /// How the input holds them [default: lines]
    #[arg(long)]
    pub(super) format: Option<Format>,

    /// A shell command that prints the destination, in any format that shows the marks
    #[arg(long, value_name = "CMD", value_hint = ValueHint::CommandString, value_parser = NonEmptyStringValueParser::new())]
    pub(super) read: String,

    /// How many messages to send [default: 3000, or twice --batch-size for each stream if that is
    /// more]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000_000))]
    messages: Option<u32>,

    /// How many different values {{key}} takes [default: 100, or as many as fit]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000_000))]
    pub(super) keys: Option<u32>,

    /// How many faults to inject [default: 12, or one of each kind if that is more]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(..=100_000))]
    pub(super) faults: Option<u32>,

    /// Repeat the plan of an earlier run [default: a random one, which is printed]
    #[arg(long, value_name = "N")]
    pub(super) seed: Option<u64>,

    /// Inject only these kinds of fault; may be repeated, or a list with commas
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    pub(super) only: Vec<Fault>,

    /// Leave out these kinds of fault
    #[arg(
        long,
        value_name = "KIND",
        value_delimiter = ',',
        hide_possible_values = true
    )]
    pub(super) skip: Vec<Fault>,

    /// Put a faulty proxy before this destination. Its own HOST:PORT replaces {{proxy}} in --env
    /// and in the command. With http:// it also answers with errors. For several destinations,
    /// repeat it with a NAME for each, and write {{proxy:NAME}}
    #[arg(long, value_name = "[NAME=][http://]HOST:PORT")]
    pub(super) proxy: Vec<Destination>,

    /// How long each fault of a proxy lasts, from the first traffic that meets it
    #[arg(long, value_name = "TIME", default_value = "500ms", requires = "proxy", value_parser = positive)]
    pub(super) outage: Duration,

    /// How long to go on reading while the destination is not right, with the sink running
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = flags::duration)]
    pub(super) settle: Duration,

    /// Fail on a repeated mark too
    #[arg(long)]
    pub(super) exactly_once: bool,

    /// Pass a sink that diverts some messages of a template that it stores at other times
    #[arg(long)]
    pub(super) allow_diverted: bool,

    /// The size of a full batch
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = value_parser!(u32).range(1..=100_000))]
    pub(super) batch_size: u32,

    /// How many streams to send on at once, as for a pod that reads several partitions
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=16))]
    pub(super) streams: u32,

    /// Use each id again after 1,000 messages, as a source does that was reset
    #[arg(long)]
    pub(super) reuse_ids: bool,

    /// How long the sink may go without settling a message, and how long --read may take. Keep
    /// it above the sink's own time-out
    #[arg(long, value_name = "TIME", default_value = "90s", value_parser = positive)]
    pub(super) timeout: Duration,

    /// Write the report as JSON too
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = flags::output())]
    pub(super) json: Option<PathBuf>,

    /// Write the report as JUnit XML too
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = flags::output())]
    pub(super) junit: Option<PathBuf>,

    /// Where the sink puts its socket: /var/run/numaflow for other SDKs [default: a temporary
    /// directory, named in UDSINK_SOCKET_DIR]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(super) socket_dir: Option<PathBuf>,

    /// Mount a directory of this host in the image, where it outlives restarts. May be repeated
    #[arg(long, value_name = "DIR:PATH", conflicts_with = "command", value_parser = volume)]
    pub(super) volume: Vec<String>,

    #[command(flatten)]
    pub(super) program: flags::Program,
}

impl Args {
    pub(super) fn messages(&self) -> u32 {
        self.messages
            .unwrap_or(DEFAULT_MESSAGES.max(2 * self.batch_size * self.streams))
    }
}

fn positive(text: &str) -> Result<Duration, String> {
    match flags::duration(text)? {
        Duration::ZERO => Err("expected a time above zero".to_owned()),
        time => Ok(time),
    }
}

/// Docker would take a relative path for a named volume, and create a missing directory for root.
fn volume(text: &str) -> Result<String, String> {
    let parts = text
        .split_once(':')
        .filter(|(_, path)| path.starts_with('/'));
    let (dir, path) = parts.ok_or("expected DIR:PATH, as in out:/out")?;
    let dir = std::fs::canonicalize(dir).map_err(|error| format!("{dir}: {error}"))?;
    Ok(format!("{}:{path}", dir.display()))
}
