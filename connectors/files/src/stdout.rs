use std::fmt;
use std::io::{self, Write};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::mpsc;

use super::blocking::Blocking;
use super::encode::{self, Encoder};
use udsink_core::connector::Diverter;
use udsink_core::{
    BoxError, Datum, Datums, OnPoison, Outcome, Outcomes, Response, SinkRequest, Sinker,
};

const NAME: &str = "Stdout";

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
/// Success means that the line was flushed. If the pipe is closed or the disk is full, the batch
/// fails. If nobody reads the pipe, the batch waits.
///
/// Control characters are escaped, so that a message cannot forge a line or drive a terminal. A line
/// feed is printed as `\n`, any other control character but a tab like `\u001b`, and a byte that is
/// not UTF-8 like `\xff`. One line feed at the very end of the message is left out. A backslash is
/// printed as it is, so use `Files` for what must be read back exactly.
#[must_use]
pub struct Stdout {
    encoder: Encoder,
    diverter: Diverter,
    blocking: Blocking,
}

impl Stdout {
    /// Prints what `encoder` makes of each message.
    pub fn new<T: Into<Bytes> + 'static, E: Into<BoxError> + 'static>(
        encoder: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    ) -> Self {
        Self {
            encoder: encode::encoder(encoder),
            diverter: Diverter::new(NAME, OnPoison::default()),
            blocking: Blocking::new(1),
        }
    }

    /// Chooses what becomes of poison.
    pub fn on_poison(mut self, policy: OnPoison) -> Self {
        self.diverter = Diverter::new(NAME, policy);
        self
    }
}

#[async_trait]
impl Sinker for Stdout {
    async fn sink(&self, input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        udsink_core::via_datums(self, input).await
    }

    async fn sink_datums(&self, datums: Datums) -> Outcomes {
        let Ok(datums) = datums.collect().await else {
            return Outcomes::default();
        };
        let (mut order, messages) = encode::batch(datums, &self.diverter, &self.encoder);
        let lines: Vec<Bytes> = messages.iter().map(|line| line.value.clone()).collect();
        let printed = self.blocking.run(move || {
            let mut out = io::BufWriter::with_capacity(64 << 10, io::stdout().lock());
            lines.iter().try_for_each(|line| print(&mut out, line))?;
            out.flush()
        });
        let outcome = match printed.await {
            Ok(()) => Outcome::success(),
            Err(error) => Outcome::failure(format_args!("cannot write to stdout: {error}")),
        };
        if !outcome.is_failure() && !messages.is_empty() {
            self.diverter.stored();
        }
        for message in messages {
            order.settle(message.index, &message.datum, outcome.clone());
        }
        order.finish()
    }

    /// Waits for any lines that have outlived their batch, as after a time-out.
    async fn close_sink(&self) {
        self.blocking.idle().await;
    }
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
        f.debug_struct("Stdout")
            .field("diverter", &self.diverter)
            .finish_non_exhaustive()
    }
}
