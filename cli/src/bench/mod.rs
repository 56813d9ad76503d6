//! `udsink bench`: loads a sink as the engine does, and measures what it costs.

mod args;
mod frames;
mod report;
mod round;
mod usage;

use std::process::ExitCode;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use indicatif::HumanCount;

pub(crate) use self::args::Args;
use self::report::Report;
use crate::peer::Target;
use crate::{flags, terminal};

/// The most that the prepared frames of all streams may take.
const MAX_PREPARED: u64 = 4 << 30;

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
