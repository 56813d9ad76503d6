//! The flags of `udsink run`.

use std::{path::PathBuf, time::Duration};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{ValueHint, value_parser};
use udsink::testing::OnFailure;

use crate::{flags, input::Format};

const EXAMPLES: &str = "\
The messages reach the sink's real destination.

Exit status:
  0  every message ended in a sink, or was discarded by --on-failure drop
  1  a message failed, was nacked, or was diverted with no --fallback; or a sink broke the \
contract or exited with an error
  2  bad usage or input

Examples:
  echo hello | udsink run -- cargo run
  kcat -C -b broker -t orders -J -e | udsink run --format kcat -- ./store
  udsink run --input dead.jsonl --format records -- ./store    # replay dead letters
  udsink run --input orders.jsonl --format records --fallback ./keep -- ./store
  udsink run --input app.log --image my-sink:dev --env DATABASE_URL
  udsink run --input app.log --socket-dir /var/run/numaflow -- python sink.py";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = flags::usage("run"))]
pub(crate) struct Args {
    /// The messages [default: stdin]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(super) input: Option<PathBuf>,

    /// How the input holds them [default: lines]
    #[arg(long)]
    pub(super) format: Option<Format>,

    /// The most messages in a batch
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub(super) batch_size: u32,

    /// How often a sink gets a failed message again
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub(super) retries: u16,

    /// The wait before each retry
    #[arg(long, value_name = "TIME", default_value = "100ms", value_parser = flags::duration)]
    pub(super) backoff: Duration,

    /// What happens when the retries run out
    #[arg(long, value_name = "ACTION", default_value = "stop", value_parser = on_failure())]
    pub(super) on_failure: OnFailure,

    /// The fallback sink, as a shell command [default: print its messages, and exit with 1]
    #[arg(long, value_name = "CMD", value_hint = ValueHint::CommandString)]
    pub(super) fallback: Option<String>,

    /// The on-success sink, as a shell command [default: print its messages]
    #[arg(long, value_name = "CMD", value_hint = ValueHint::CommandString)]
    pub(super) on_success: Option<String>,

    /// Write each message's id, line, status, attempts, error and fallback reason as JSON Lines
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = flags::output())]
    pub(super) results: Option<PathBuf>,

    #[command(flatten)]
    pub(super) sink: flags::Sink,
}

fn on_failure() -> impl TypedValueParser<Value = OnFailure> {
    PossibleValuesParser::new([
        PossibleValue::new("stop").help("End the run"),
        PossibleValue::new("fallback").help("Send the message to the fallback sink"),
        PossibleValue::new("drop").help("Discard the message"),
    ])
    .map(|name| match name.as_str() {
        "fallback" => OnFailure::Fallback,
        "drop" => OnFailure::Drop,
        _ => OnFailure::Stop,
    })
}
