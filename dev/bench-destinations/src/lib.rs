//! Compares a sink behind `udsink run` with a bare client of the same server, in one run.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

/// Runs both in turns, and prints their rates and the median of the rounds' ratios.
///
/// Each closure writes `messages` messages to an empty destination, and says how long that took.
/// One more round comes first to warm the server up, and is not counted.
pub fn compare(
    rounds: usize,
    messages: usize,
    mut bare: impl FnMut() -> Duration,
    mut sink: impl FnMut() -> Duration,
) {
    let rate = |time: Duration| messages as f64 / time.as_secs_f64();
    let print = |name: &str, [bare, sink, ratio]: [f64; 3]| {
        println!("{name:>8}  {bare:>13.0}  {sink:>8.0}  {ratio:>5.2}");
    };
    println!("   round  bare client/s    sink/s  ratio");
    let mut rows = Vec::new();
    for round in 0..=rounds {
        // Whichever goes second meets a warmer server, so they take turns to go first.
        let (bare, sink) = if round % 2 == 0 {
            (bare(), sink())
        } else {
            let sink = sink();
            (bare(), sink)
        };
        let row = [rate(bare), rate(sink), rate(sink) / rate(bare)];
        if round == 0 {
            print("warm-up", row);
        } else {
            print(&round.to_string(), row);
            rows.push(row);
        }
    }
    let median = |column: usize| {
        rows.sort_by(|a, b| a[column].total_cmp(&b[column]));
        rows[rows.len() / 2][column]
    };
    print("median", [0, 1, 2].map(median));
}

/// How long `udsink run` takes to send a file in this format to an example, with its start and stop.
///
/// Both binaries must have been built beside the benchmark's own.
pub fn time_sink(example: &str, env: &[(&str, &str)], format: &str, input: &Path) -> Duration {
    let benchmark = std::env::current_exe().expect("the benchmark's path");
    let mut command = Command::new(benchmark.with_file_name("udsink"));
    command.args(["run", "--format", format, "--input"]);
    command.arg(input).envs(env.iter().copied());
    command.arg("--").arg(benchmark.with_file_name(example));
    let start = Instant::now();
    let output = command.output().expect("udsink is built");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    start.elapsed()
}
