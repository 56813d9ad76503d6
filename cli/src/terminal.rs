//! Text on its way to a terminal.

use std::io::Write;

/// Escapes what could move a terminal's cursor or reorder its text.
pub(crate) fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            plain.extend(c.escape_default());
        } else {
            plain.push(c);
        }
    }
    plain
}

/// Prints an error with its causes.
pub(crate) fn error(error: &anyhow::Error) {
    let lines: Vec<_> = format!("{error:#}").lines().map(plain).collect();
    // There is nowhere left to report a failure to write.
    let _ = writeln!(std::io::stderr(), "error: {}", lines.join("\n"));
}
