//! A fallback sink for any vertex: it keeps each message, with the reason why it was diverted, in
//! `*.jsonl` under `OUT_DIR`.
//!
//! `udsink run --input FILE --format records -- SINK` sends such a file's messages again.

use udsink::sinks::DeadLetters;
use udsink::{BoxError, Server};

fn main() -> Result<(), BoxError> {
    udsink::run(async {
        let _telemetry = udsink::telemetry::init()?;
        let root =
            std::env::var_os("OUT_DIR").ok_or("set OUT_DIR to the directory for the files")?;
        let sink = DeadLetters::new(root)?.rotate_at(100 << 20);
        Server::new(sink).start().await
    })
}
