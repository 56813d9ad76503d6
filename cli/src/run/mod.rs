//! `udsink run`: the engine's part, with no Kubernetes.

mod batches;
mod feed;
mod pod;
mod progress;
mod remote;
mod summary;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::ensure;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{ValueHint, value_parser};
use udsink::testing::OnFailure;
use udsink_conformance::input::Format;

use self::{batches::Batches, feed::Feed, pod::Pod, summary::Summary};
use crate::{flags, signals::Signals, terminal};

const EXAMPLES: &str = "\
The messages reach the sink's real destination. The exit status is 0 when every message was \
settled, 1 when some were not or a sink broke the contract, and 2 for bad usage or input.

Examples:
  echo hello | udsink run -- cargo run
  udsink run --input orders.jsonl --format records --on-success ./notify -- ./store
  udsink run --input app.log --image my-sink:dev --env DATABASE_URL
  udsink run --input app.log --socket-dir /var/run/numaflow -- python sink.py";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = flags::usage("run"))]
pub(crate) struct Args {
    /// The messages [default: stdin]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    input: Option<PathBuf>,

    /// How the input holds them [default: lines]
    #[arg(long, value_parser = flags::format())]
    format: Option<Format>,

    /// The most messages in a batch
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = value_parser!(u32).range(1..=1_000_000))]
    batch_size: u32,

    /// How often a sink gets a failed message again
    #[arg(long, value_name = "N", default_value_t = 3)]
    retries: u16,

    /// The wait before each retry
    #[arg(long, value_name = "TIME", default_value = "100ms", value_parser = flags::duration)]
    backoff: Duration,

    /// What happens when the retries run out
    #[arg(long, value_name = "ACTION", default_value = "stop", value_parser = on_failure())]
    on_failure: OnFailure,

    /// The fallback sink, as a shell command [default: print its messages]
    #[arg(long, value_name = "CMD", value_hint = ValueHint::CommandString)]
    fallback: Option<String>,

    /// The on-success sink, as a shell command [default: print its messages]
    #[arg(long, value_name = "CMD", value_hint = ValueHint::CommandString)]
    on_success: Option<String>,

    /// Write each message's id, line, status, attempts and error as JSON Lines
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = flags::output())]
    results: Option<PathBuf>,

    #[command(flatten)]
    sink: flags::Sink,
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

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let batches = Batches::open(args.input.as_deref(), args.format, args.batch_size as usize)?;
    let results = args.results.as_deref();
    ensure!(
        !results.is_some_and(|path| batches.come_from(path)),
        "--results would overwrite the input"
    );
    let (mut summary, mut pod) = (Summary::new(&args)?, Pod::new());
    let mut signals = Signals::new("the end of the input")?;

    let fed = async {
        let sinks = tokio::select! {
            sinks = pod.start(&args) => sinks?,
            interrupted = signals.next() => return Err(interrupted.into()),
        };
        if batches.typed {
            terminal::note("type a message on each line, and end with Ctrl-D");
        }
        summary.restart_clock();
        let mut feed = Feed {
            args: &args,
            pod: &mut pod,
            summary: &mut summary,
            signals: &mut signals,
        };
        feed.all(batches, &sinks).await.map(|()| sinks)
    };
    let fed = fed.await;

    // The summary comes after whatever the sinks print as they stop, but without that time.
    let text = (fed.is_ok() || summary.total() > 0).then(|| summary.to_string());
    let fed = match fed {
        Ok(sinks) => {
            sinks.close().await;
            Ok(ExitCode::SUCCESS)
        }
        Err(error) => Err(error),
    };
    tokio::select! {
        troubles = pod.stop() => troubles.into_iter().for_each(terminal::note),
        _ = signals.next() => drop(pod),
    }
    if let Some(text) = text {
        terminal::say(text);
    }
    fed
}
