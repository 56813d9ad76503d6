use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::mpsc;
use udsink_core::{
    Batch, BoxError, BoxSinker, Datum, Datums, OnPoison, Outcomes, Response, SinkRequest, Sinker,
};

use crate::blocking::Blocking;
use crate::encode::{self, Encoder};

/// Prints one line for each message. Needs the feature `stdout`.
///
/// ```
/// use udsink::{Datum, Poison, convert, sinks::Stdout, testing};
///
/// fn line(datum: &Datum) -> Result<String, Poison> {
///     Ok(format!("{}: {}", datum.key_path(), convert::utf8(datum)?))
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// // Prints `eu: tea`.
/// testing::send(&Stdout::new(line), [testing::request("tea").keys(["eu"])]).await;
/// # }
/// ```
///
/// Success means that the line was flushed. If the pipe is closed or the disk is full, the write
/// fails and is [tried again](udsink_core::Retry). If nobody reads the pipe, the batch waits.
///
/// Control characters are escaped, so that a message cannot forge a line or drive a terminal. A line
/// feed is printed as `\n`, any other control character but a tab like `\u001b`, and a byte that is
/// not UTF-8 like `\xff`. One line feed at the very end of the message is left out. A backslash is
/// printed as it is, so use `Files` for what must be read back exactly.
#[must_use]
pub struct Stdout {
    encoder: Encoder,
    sinker: BoxSinker,
}

impl Stdout {
    /// Prints what `encoder` makes of each message.
    pub fn new<T: Into<Bytes> + 'static, E: Into<BoxError> + 'static>(
        encoder: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    ) -> Self {
        Self::build(encode::encoder(encoder), OnPoison::default())
    }

    /// Chooses what becomes of poison.
    pub fn on_poison(self, policy: OnPoison) -> Self {
        Self::build(self.encoder, policy)
    }

    fn build(encoder: Encoder, policy: OnPoison) -> Self {
        let blocking = Arc::new(Blocking::new(1));
        let convert = {
            let encoder = encoder.clone();
            move |datum: &Datum| encoder(datum)
        };
        let handler = {
            let blocking = blocking.clone();
            async move |batch: Batch<Bytes>| {
                let lines: Vec<Bytes> = batch.values().cloned().collect();
                let printed = blocking.run(move || print_all(&lines)).await;
                printed.map_err(|error| format!("cannot write to stdout: {error}").into())
            }
        };
        let sinker = udsink_core::batch(convert, handler)
            .name("Stdout")
            .on_poison(policy)
            // A write to a full pipe cannot be cancelled, so a retry would only print it twice.
            .no_timeout()
            .on_close(async move || blocking.idle().await);
        let sinker = Box::new(sinker);
        Self { encoder, sinker }
    }
}

#[async_trait]
impl Sinker for Stdout {
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        self.sinker.sink(input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        self.sinker.sink_datums(datums).await
    }

    /// Waits for any lines that have outlived their batch, as after a time-out.
    async fn close_sink(&self) {
        self.sinker.close_sink().await;
    }
}

fn print_all(lines: &[Bytes]) -> io::Result<()> {
    let mut out = io::BufWriter::with_capacity(64 << 10, io::stdout().lock());
    for line in lines {
        print(&mut out, line)?;
    }
    out.flush()
}

fn print(out: &mut impl Write, line: &[u8]) -> io::Result<()> {
    for chunk in line.strip_suffix(b"\n").unwrap_or(line).utf8_chunks() {
        let is_escaped = |c: char| c.is_control() && c != '\t';
        for piece in chunk.valid().split_inclusive(is_escaped) {
            let plain = piece.strip_suffix(is_escaped).unwrap_or(piece);
            out.write_all(plain.as_bytes())?;
            match piece[plain.len()..].chars().next() {
                None => {}
                Some('\n') => out.write_all(b"\\n")?,
                // As JSON spells it, so that a line of JSON keeps its meaning.
                Some(control) => write!(out, "\\u{:04x}", u32::from(control))?,
            }
        }
        write!(out, "{}", chunk.invalid().escape_ascii())?;
    }
    out.write_all(b"\n")
}

impl fmt::Debug for Stdout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stdout").finish_non_exhaustive()
    }
}
