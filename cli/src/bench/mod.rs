//! `udsink bench`: loads a sink as the engine does, and measures what it costs.

mod args;
mod frames;
mod messages;
mod report;
mod round;
mod usage;

use std::process::ExitCode;

use anyhow::Context;
use indicatif::HumanCount;

pub(crate) use self::args::Args;
use self::{messages::Messages, report::Report};
use crate::signals::{self, Signals};
use crate::{flags, peer::Target, terminal};

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let messages = Messages::new(&args)?;
    // Emptied first, so that a bad path costs no rounds.
    if let Some(Some(path)) = &args.json {
        flags::write(path, "")?;
    }

    let mut signals = Signals::new("the last round")?;
    // Leaving this drops the round, which kills its sink.
    let report = tokio::select! {
        report = rounds(&args, &messages) => report?,
        _ = signals.next() => return Ok(signals.received().map_or(1, signals::exit_status).into()),
    };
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

async fn rounds(args: &Args, messages: &Messages) -> anyhow::Result<Report> {
    let first = args.sink.target();
    // A running sink keeps its socket, so its rival needs a directory of its own.
    let socket_dir =
        (args.sink.socket_dir.as_deref()).filter(|_| !matches!(first, Target::Running(_)));
    let second = args.against.as_deref().map(|line| args.sink.shell(line));
    // A sink that refuses the made-up payloads should say so, and not hold them back.
    let mut sinks: Vec<_> = (std::iter::once(first).chain(second))
        .map(|sink| (sink.default_env("UDSINK_DIVERT_LIMIT", "none"), Vec::new()))
        .collect();

    for number in 1..=args.rounds {
        let mut order: Vec<_> = sinks.iter_mut().collect();
        // Neither always goes first, so that a machine that warms up favours neither.
        if number % 2 == 0 {
            order.reverse();
        }
        for (target, rounds) in order {
            let figures = (round::run(target, socket_dir, args, messages).await)
                .with_context(|| format!("cannot measure {target}"))?;
            let rate = HumanCount(figures.messages_per_second as u64).to_string();
            let all = args.rounds;
            terminal::say(format_args!(
                "round {number}/{all}: {rate:>9} messages/s  {target}"
            ));
            rounds.push(figures);
        }
    }

    Ok(Report::new(args, messages, sinks))
}
