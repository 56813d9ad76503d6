//! Text on its way to a terminal.

use std::{fmt::Display, io::Write};

/// Makes text safe for a terminal, and keeps it on one line.
pub(crate) fn plain(text: &str) -> String {
    udsink_conformance::plain(text).replace('\n', "\\n")
}

/// The same for at most `width` characters of the text.
pub(crate) fn excerpt(text: &str, width: usize) -> String {
    match text.char_indices().nth(width) {
        Some((end, _)) => plain(&text[..end]) + "…",
        None => plain(text),
    }
}

/// Prints an error with its causes.
pub(crate) fn error(error: &anyhow::Error) {
    say(format_args!("error: {error:#}"));
}

/// Prints something that the user should know, which stops nothing.
pub(crate) fn note(text: impl Display) {
    say(format_args!("note: {text}"));
}

/// Prints lines to stderr.
pub(crate) fn say(text: impl Display) {
    let lines: String = (text.to_string().lines())
        .map(|line| plain(line) + "\n")
        .collect();
    // There is nowhere left to report a failure to write.
    let _ = std::io::stderr().write_all(lines.as_bytes());
}

/// Prints a command's result to stdout. A reader that has seen enough, like `head`, is no error.
pub(crate) fn print(text: impl AsRef<[u8]>) -> std::io::Result<()> {
    match std::io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Awaits `work`, with a note if it takes longer than `delay`.
pub(crate) async fn note_if_slow<T, N: Display>(
    delay: std::time::Duration,
    work: impl Future<Output = T>,
    text: impl FnOnce() -> N,
) -> T {
    let mut work = std::pin::pin!(work);
    if let Ok(done) = tokio::time::timeout(delay, &mut work).await {
        return done;
    }
    note(text());
    work.await
}
