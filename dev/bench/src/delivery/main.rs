//! Measures the tables of docs/delivery.md.
//!
//! Given the folder that holds `udsink`, `example-webhook` and `example-bulk`, it runs those against
//! mocks that misbehave. Given `scaling`, it measures the driver alone.

mod scaling;
mod scenarios;

use std::path::PathBuf;
use std::process::ExitCode;

fn main() -> ExitCode {
    let Some(binaries) = std::env::args_os().nth(1).map(PathBuf::from) else {
        eprintln!("usage: bench-delivery FOLDER_OF_BINARIES | scaling");
        return ExitCode::from(2);
    };
    if binaries.as_os_str() == "scaling" {
        let runtime = tokio::runtime::Runtime::new().expect("a runtime starts");
        let memory = runtime.block_on(scaling::partitions());
        let table = runtime.block_on(scaling::table());
        println!("{table}\n| Memory | {memory} | | |");
        return ExitCode::SUCCESS;
    }
    let binaries = scenarios::Binaries(binaries);
    println!("| The destination | Result |\n| --- | --- |");
    for (destination, result) in [
        (
            "takes 8 requests at once, 50 ms each, and answers 429 to more; 1,280 messages",
            binaries.slots(8, 1280),
        ),
        (
            "the same with 64 slots; 10,240 messages",
            binaries.slots(64, 10_240),
        ),
        (
            "answers one 500 to 5% of 1,000 messages of one key",
            binaries.one_key(),
        ),
        (
            "answers 503 for 5 s, and then 200 after 50 ms; 500 messages, the engine retrying 1 ms apart without end",
            binaries.outage(),
        ),
        (
            "is a bulk API, with one 429 for 5% of 2,000 items of 4 keys, and a 400 for every 50th",
            binaries.bulk(),
        ),
    ] {
        println!("| {destination} | {result} |");
    }
    ExitCode::SUCCESS
}
