//! Keeps text that came from outside within a bound.

/// At most `len` bytes from the start of `text`, cut between characters.
///
/// ```
/// assert_eq!(udsink::connector::truncate("aéb", 2), "a");
/// assert_eq!(udsink::connector::truncate("aéb", 9), "aéb");
/// ```
pub fn truncate(text: &str, len: usize) -> &str {
    (0..=len.min(text.len()))
        .rev()
        .find_map(|end| text.get(..end))
        .unwrap_or_default()
}
