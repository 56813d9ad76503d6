//! Stores each message in `OUT_DIR/messages.jsonl`, and streams it to browsers on `LISTEN`.
//!
//! `/` is a page that shows the stream at `/events`. On either, `?key=eu` keeps only the messages
//! that have that key. A value that is not text goes to the fallback sink.

use std::{env, path::Path};

use udsink::sinks::{Files, Format, Sse};
use udsink::{BoxError, Datum, FanOut, Poison, Server, convert};

/// A line that `udsink run --format records` can send again.
fn record(datum: &Datum) -> Result<String, Poison> {
    let keys = Vec::from_iter(datum.keys());
    let value = convert::utf8(datum)?;
    Ok(serde_json::json!({"id": datum.id(), "keys": keys, "value": value}).to_string())
}

fn main() -> Result<(), BoxError> {
    udsink::run(async {
        let _telemetry = udsink::telemetry::init()?;
        let root = env::var_os("OUT_DIR").ok_or("set OUT_DIR to the directory for the file")?;
        let address = env::var("LISTEN").unwrap_or("127.0.0.1:8080".into());

        let file = Files::single(Path::new(&root).join("messages.jsonl"), Format::JsonLines)?;
        let live = Sse::builder(convert::utf8)
            .on_connect(|client| {
                let wanted = client
                    .param("key")
                    .filter(|key| !key.is_empty())
                    .map(str::to_owned);
                Ok(move |datum: &Datum| match &wanted {
                    Some(wanted) => datum.keys().any(|key| key == wanted),
                    None => true,
                })
            })
            .page(include_str!("page.html"))
            .listen(address)
            .await?;
        eprintln!("open http://{}/", live.local_addr());

        // The file decides what is acknowledged. The stream can only try.
        let sink = FanOut::new(file.encoder(record)).best_effort(live);
        Server::new(sink).start().await
    })
}
