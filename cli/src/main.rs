//! The `udsink` command.

mod bench;
mod check;
mod error;
mod flags;
mod input;
mod new;
mod peer;
mod run;
mod signals;
mod terminal;
mod verify;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::error::Failed;

const EXAMPLES: &str = "\
Examples:
  udsink new my-sink && cd my-sink
  udsink run --input sample.jsonl --format records --fallback 'cargo run' -- cargo run
  udsink check -- target/debug/my-sink
  udsink verify --input order.jsonl --read 'cat out/*' -- target/debug/my-sink
  udsink bench -- target/release/my-sink";

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  source <(udsink completions bash)    # in ~/.bashrc
  udsink completions zsh > ~/.zfunc/_udsink
  udsink completions fish > ~/.config/fish/completions/udsink.fish";

/// Run, check, benchmark and scaffold user-defined sinks for Numaflow, without a cluster.
#[derive(Parser)]
#[command(name = "udsink", version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a new sink's project, with a test, a Dockerfile and a manifest
    New(new::Args),
    /// Send messages through a sink, with the engine's batching, retries and routing
    Run(run::Args),
    /// Check that a sink, in any language, is safe to deploy
    Check(check::Args),
    /// Show that a sink loses no message that it has acknowledged, through crashes and outages
    Verify(Box<verify::Args>),
    /// Measure a sink's rate, latency, CPU time and memory
    Bench(bench::Args),
    /// Print completions for a shell
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions {
        /// The shell
        shell: Shell,
    },
}

// One thread, which leaves the other cores to the sink.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let ended = match Cli::parse().command {
        Command::New(args) => new::run(args),
        Command::Run(args) => run::run(args).await,
        Command::Check(args) => check::run(args).await,
        Command::Verify(args) => verify::run(*args).await,
        Command::Bench(args) => bench::run(args).await,
        Command::Completions { shell } => completions(shell),
    };
    ended.unwrap_or_else(|error| {
        terminal::error(&error);
        ExitCode::from(if error.is::<Failed>() { 1 } else { 2 })
    })
}

fn completions(shell: Shell) -> anyhow::Result<ExitCode> {
    // Straight to stdout, it would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "udsink", &mut script);
    terminal::print(script)?;
    Ok(ExitCode::SUCCESS)
}
