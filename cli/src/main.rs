//! The `udsink` command.

mod bench;
mod check;
mod flags;
mod peer;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Run, check, benchmark and scaffold user-defined sinks for Numaflow, without a cluster.
#[derive(Parser)]
#[command(name = "udsink", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Check that a sink, in any language, is safe to deploy
    Check(check::Args),
    /// Measure a sink's rate, latency, CPU time and memory
    Bench(bench::Args),
}

/// An error that is the sink's fault, for which the exit status is 1. For any other it is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unsound(String);

// One thread, which leaves the other cores to the sink.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let ended = match Cli::parse().command {
        Command::Check(args) => check::run(args).await,
        Command::Bench(args) => bench::run(args).await,
    };
    ended.unwrap_or_else(|error| {
        terminal::error(&error);
        ExitCode::from(if error.is::<Unsound>() { 1 } else { 2 })
    })
}
