//! The flags of `udsink bench`.

use std::{path::PathBuf, time::Duration};

use bytesize::ByteSize;
use clap::{ValueHint, value_parser};
use serde::Serialize;

use crate::{flags, input::Format};

/// The size of `{"pad":""}`.
const LEAST_VALUE: u32 = 10;

const EXAMPLES: &str = "\
The messages reach the sink's real destination.

Examples:
  udsink bench -- target/release/my-sink
  udsink bench --input orders.jsonl -- target/release/my-sink
  udsink bench --batch-size 100 --value-size 64KiB --image my-sink:dev
  udsink bench --against ./old-sink --rounds 5 --json -- ./new-sink
  udsink bench --socket-dir /tmp/sockets      # a sink that is running";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = flags::usage("bench"))]
pub(crate) struct Args {
    /// Send this file's first messages, a batch of them, again and again with new ids. `{{mark}}`
    /// in a value becomes a new number each time [default: made-up messages]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, conflicts_with_all = ["value_size", "keys"])]
    pub(super) input: Option<PathBuf>,

    /// How the input holds its messages [default: lines]
    #[arg(long, requires = "input")]
    pub(super) format: Option<Format>,

    #[command(flatten)]
    pub(super) load: Load,

    /// How long a round is measured
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = flags::duration)]
    pub(super) duration: Duration,

    /// How long a round runs before it is measured
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = flags::duration)]
    pub(super) warm_up: Duration,

    /// How many rounds, each on a fresh process. The figures are their medians
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=1000))]
    pub(super) rounds: u32,

    /// Run this second sink in turns with the first, and print the ratios
    #[arg(long, value_name = "CMD", value_hint = ValueHint::CommandString)]
    pub(super) against: Option<String>,

    /// Write the figures as JSON: to FILE, or in place of the table
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = flags::output())]
    pub(super) json: Option<Option<PathBuf>>,

    #[command(flatten)]
    pub(super) sink: flags::Sink,
}

/// What is sent.
#[derive(Clone, Copy, clap::Args, Serialize)]
pub(super) struct Load {
    /// Messages in a batch
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub(super) batch_size: u32,

    /// Bytes in a value, such as 256 or 64KiB. A value is a JSON object on one line
    #[arg(long, value_name = "SIZE", default_value = "256", value_parser = value_size)]
    pub(super) value_size: u32,

    /// Distinct keys, which the messages take in turn
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(1..))]
    pub(super) keys: u32,

    /// Streams side by side, each with one batch in flight
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=256))]
    pub(super) streams: u32,
}

fn value_size(text: &str) -> Result<u32, &'static str> {
    let size = text.parse::<ByteSize>().ok();
    size.and_then(|size| u32::try_from(size.as_u64()).ok())
        .filter(|size| (LEAST_VALUE..=63 << 20).contains(size))
        .ok_or("expected a size from 10 bytes to 63MiB, such as 256 or 64KiB")
}
