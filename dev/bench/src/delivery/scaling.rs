//! The driver's own cost in process, with a handler that does nothing.

use std::time::{Duration, Instant};

use udsink::testing::request;
use udsink::{BoxError, BoxSinker, Context, Datum, Poison, Retry, Sinker, convert};

const BATCHES: [usize; 3] = [500, 5000, 50_000];
const MESSAGES: usize = 200_000;

type Answer = fn() -> Result<(), BoxError>;

fn batch(first: usize, len: usize) -> Vec<Datum> {
    let message = |number: usize| request(number.to_string()).keys([(number % 100).to_string()]);
    (first..first + len).map(message).map(Into::into).collect()
}

/// The least time for a message in three runs, in microseconds.
async fn time(sink: impl Fn() -> BoxSinker, len: usize) -> String {
    let (messages, mut least) = (batch(0, len), Duration::MAX);
    for _ in 0..3 {
        let mut sum = Duration::ZERO;
        for _ in 0..MESSAGES / len {
            let (sink, datums) = (sink(), Context::default().datums(messages.clone()));
            let start = Instant::now();
            sink.sink_datums(datums).await;
            sum += start.elapsed();
        }
        least = least.min(sum);
    }
    format!("{:.2}", least.as_secs_f64() * 1e6 / MESSAGES as f64)
}

/// The rows of a table of the time for each message. It needs `UDSINK_DIVERT_LIMIT=none`.
pub(crate) async fn table() -> String {
    let answers: [(&str, Answer); 3] = [
        ("stored", || Ok(())),
        ("fail", || Err("down".into())),
        ("are poison", || Err(Poison::new("bad").into())),
    ];
    // With no time to hold it, a batch that fails is handed back without a wait.
    let retry = || Retry::default().hold_limit(Duration::ZERO);
    let mut table =
        "| µs for each message | 500 | 5,000 | 50,000 |\n| --- | --- | --- | --- |".to_owned();
    for adapter in ["batch", "each"] {
        for (fate, answer) in answers {
            let sink = || -> BoxSinker {
                match adapter {
                    "batch" => Box::new(
                        udsink::batch(convert::bytes, async move |_| answer()).retry(retry()),
                    ),
                    _ => Box::new(
                        udsink::each(convert::bytes, async move |_| answer()).retry(retry()),
                    ),
                }
            };
            table += &format!("\n| `{adapter}`, all {fate} |");
            for len in BATCHES {
                table += &format!(" {} |", time(sink, len).await);
            }
        }
    }
    table
}

/// How the process's peak memory grows with the number of partitions. Run it first.
pub(crate) async fn partitions() -> String {
    let sink = udsink::batch(convert::i64, async |_| Ok(()))
        .partition_by(|item| item.value)
        .divert_after(Duration::from_secs(60));
    let mut peaks = Vec::new();
    for first in (0..1_000_000).step_by(500) {
        sink.sink_datums(batch(first, 500).into()).await;
        if [100_000, 1_000_000].contains(&(first + 500)) {
            let status = std::fs::read_to_string("/proc/self/status").expect("this is Linux");
            let line = status.lines().find(|line| line.starts_with("VmHWM"));
            let kib = line.and_then(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok());
            peaks.push(kib.expect("Linux gives the peak") / 1024);
        }
    }
    format!(
        "{} MiB at most after 100,000 partitions, and {} MiB after 1,000,000",
        peaks[0], peaks[1]
    )
}
