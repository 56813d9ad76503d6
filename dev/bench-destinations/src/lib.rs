//! Compares a sink behind `udsink run` with a bare client of the same server, in one run.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

/// A name, and a function that writes all the messages and says how long that took.
pub type Writer<'a> = (&'a str, &'a dyn Fn() -> Duration);

/// Runs the writers in turns. It prints each one's rate, and the ratio of that to the first
/// writer's in the same round.
///
/// `measure` runs a writer against an empty destination, and checks that `messages` have arrived.
/// One more round comes first to warm the server up, and is not counted.
pub fn compare(
    rounds: usize,
    messages: usize,
    writers: &[Writer<'_>],
    measure: impl Fn(&dyn Fn() -> Duration) -> Duration,
) {
    let print = |name: &str, cells: Vec<String>| {
        let cells = String::from_iter(cells.iter().map(|cell| format!("{cell:>24}")));
        println!("{name:>8}{cells}");
    };
    let cell = |&[rate, ratio]: &[f64; 2]| format!("{rate:.0}/s  {ratio:.2}");
    print("round", writers.iter().map(|it| it.0.to_owned()).collect());

    let mut rows = Vec::new();
    for round in 0..=rounds {
        let mut rates = vec![0.0; writers.len()];
        // A later one meets a warmer server, so they take turns to go first.
        for turn in 0..writers.len() {
            let index = (round + turn) % writers.len();
            rates[index] = messages as f64 / measure(writers[index].1).as_secs_f64();
        }
        let row = Vec::from_iter(rates.iter().map(|&rate| [rate, rate / rates[0]]));
        if round == 0 {
            print("warm-up", row.iter().map(cell).collect());
        } else {
            print(&round.to_string(), row.iter().map(cell).collect());
            rows.push(row);
        }
    }
    let median = |writer: usize| {
        cell(&[0, 1].map(|figure| {
            let mut figures = Vec::from_iter(rows.iter().map(|row| row[writer][figure]));
            figures.sort_by(f64::total_cmp);
            figures[figures.len() / 2]
        }))
    };
    print("median", (0..writers.len()).map(median).collect());
}

/// How long `udsink run` takes to send a file in this format to an example, with its start and stop.
///
/// Both binaries must have been built beside the benchmark's own.
pub fn time_sink(example: &str, env: &[(&str, &str)], format: &str, input: &Path) -> Duration {
    time_sink_in_batches(example, env, format, input, 500)
}

/// Like [`time_sink`], with another batch size than the engine's default.
pub fn time_sink_in_batches(
    example: &str,
    env: &[(&str, &str)],
    format: &str,
    input: &Path,
    batch_size: usize,
) -> Duration {
    let benchmark = std::env::current_exe().expect("the benchmark's path");
    let mut command = Command::new(benchmark.with_file_name("udsink"));
    command.args(["run", "--format", format, "--input"]);
    command.arg(input).envs(env.iter().copied());
    command.args(["--batch-size", &batch_size.to_string()]);
    command.arg("--").arg(benchmark.with_file_name(example));
    let start = Instant::now();
    let output = command.output().expect("udsink is built");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    start.elapsed()
}
