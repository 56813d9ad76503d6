//! `udsink bench`: loads a sink as the engine does, and measures what it costs.

mod frames;
mod report;
mod round;
mod usage;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use clap::{ValueHint, value_parser};
use indicatif::HumanCount;
use serde::Serialize;

use self::report::Report;
use crate::peer::Target;
use crate::{flags, terminal};

const EXAMPLES: &str = "\
The messages reach the sink's real destination.

Examples:
  udsink bench -- target/release/my-sink
  udsink bench --batch-size 100 --value-size 64KiB --image my-sink:dev
  udsink bench --against ./old-sink --rounds 5 --json -- ./new-sink
  udsink bench --socket-dir /tmp/sockets      # a sink that is running";

/// The most that the prepared frames of all streams may take.
const MAX_PREPARED: u64 = 4 << 30;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = flags::usage("bench"))]
pub(crate) struct Args {
    #[command(flatten)]
    load: Load,

    /// How long a round is measured
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = flags::duration)]
    duration: Duration,

    /// How long a round runs before it is measured
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = flags::duration)]
    warm_up: Duration,

    /// How many rounds, each on a fresh process. The figures are their medians
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=1000))]
    rounds: u32,

    /// Run this second sink in turns with the first, and print the ratios
    #[arg(long, value_name = "CMD", value_hint = ValueHint::CommandString)]
    against: Option<String>,

    /// Write the figures as JSON: to FILE, or in place of the table
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = flags::output())]
    json: Option<Option<PathBuf>>,

    #[command(flatten)]
    sink: flags::Sink,
}

/// What is sent.
#[derive(Clone, Copy, clap::Args, Serialize)]
struct Load {
    /// Messages in a batch
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = value_parser!(u32).range(1..=1_000_000))]
    batch_size: u32,

    /// Bytes in a value, such as 256 or 64KiB. A value is a JSON object on one line
    #[arg(long, value_name = "SIZE", default_value = "256", value_parser = value_size)]
    value_size: u32,

    /// Distinct keys, which the messages take in turn
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(1..))]
    keys: u32,

    /// Streams side by side, each with one batch in flight
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=256))]
    streams: u32,
}

fn value_size(text: &str) -> Result<u32, &'static str> {
    let size = text.parse::<ByteSize>().ok();
    size.and_then(|size| u32::try_from(size.as_u64()).ok())
        .filter(|size| (frames::LEAST_VALUE..=63 << 20).contains(size))
        .ok_or("expected a size from 10 bytes to 63MiB, such as 256 or 64KiB")
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let load = args.load;
    let prepared = frames::size(load) * u64::from(load.streams);
    ensure!(
        prepared <= MAX_PREPARED,
        "the batches in flight would take {}, and the limit is {}: \
         lower --batch-size, --value-size or --streams",
        ByteSize(prepared),
        ByteSize(MAX_PREPARED),
    );

    // Emptied first, so that a bad path costs no rounds.
    if let Some(Some(path)) = &args.json {
        flags::write(path, "")?;
    }

    let first = args.sink.target();
    // A running sink keeps its socket, so its rival needs a directory of its own.
    let socket_dir =
        (args.sink.socket_dir.as_deref()).filter(|_| !matches!(first, Target::Running(_)));
    let mut sinks = vec![(first, Vec::new())];
    sinks.extend((args.against.iter()).map(|line| (args.sink.shell(line), Vec::new())));

    for number in 1..=args.rounds {
        let mut order: Vec<_> = sinks.iter_mut().collect();
        // Neither always goes first, so that a machine that warms up favours neither.
        if number % 2 == 0 {
            order.reverse();
        }
        for (target, rounds) in order {
            let figures = (round::run(target, socket_dir, &args).await)
                .with_context(|| format!("cannot measure {target}"))?;
            let rate = HumanCount(figures.messages_per_second as u64).to_string();
            let all = args.rounds;
            terminal::say(format_args!(
                "round {number}/{all}: {rate:>9} messages/s  {target}"
            ));
            rounds.push(figures);
        }
    }

    let report = Report::new(&args, sinks);
    let json = format!("{:#}\n", serde_json::to_value(&report)?);
    match &args.json {
        None => terminal::print(report.to_string())?,
        Some(None) => terminal::print(json)?,
        Some(Some(path)) => {
            terminal::print(report.to_string())?;
            flags::write(path, &json)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
