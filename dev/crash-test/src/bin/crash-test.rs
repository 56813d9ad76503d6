//! The crash test's command. Its defaults are the long run.

use std::{process::ExitCode, time::Instant};

use anyhow::{Context, Result};
use clap::Parser;
use udsink_crash_test::{Plan, Sink};

/// Kills and disturbs each sink, and then looks for every acknowledged message.
#[derive(Parser)]
struct Arguments {
    /// The sinks, each of which gets the whole run.
    #[arg(default_values = ["files", "windowed", "fan-out"])]
    sinks: Vec<Sink>,
    #[command(flatten)]
    plan: Plan,
}

fn main() -> Result<ExitCode> {
    let Arguments { sinks, plan } = Arguments::parse();
    let this = std::env::current_exe()?;
    let [udsink, subject] = ["udsink", "crash-subject"].map(|name| this.with_file_name(name));
    anyhow::ensure!(
        udsink.exists() && subject.exists(),
        "{udsink:?} or {subject:?} is missing: build the packages udsink-cli and udsink-crash-test"
    );
    let mut code = ExitCode::SUCCESS;
    for sink in sinks {
        let dir = tempfile::tempdir()?.keep();
        let start = Instant::now();
        let report = plan.run(&udsink, &subject, sink, &dir);
        let report = report.with_context(|| format!("{sink}, whose files are kept in {dir:?}"))?;
        println!(
            "{sink}, seed {}, {:.0?}\n{report}",
            plan.seed,
            start.elapsed()
        );
        if report.is_sound() {
            std::fs::remove_dir_all(dir)?;
        } else {
            println!("  FAILED: its files are kept in {dir:?}");
            code = ExitCode::FAILURE;
        }
    }
    Ok(code)
}
