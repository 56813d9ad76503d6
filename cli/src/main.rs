//! The `udsink` command.

mod check;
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
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let ended = match Cli::parse().command {
        Command::Check(args) => check::run(args).await,
    };
    ended.unwrap_or_else(|error| {
        terminal::error(&error);
        ExitCode::from(2)
    })
}
