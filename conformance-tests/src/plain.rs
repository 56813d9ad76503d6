/// Makes text from a sink safe to show, as a [`Report`](crate::Report) does.
///
/// It escapes characters that could move a terminal's cursor or reorder its text, and those that
/// XML cannot hold. Line feeds are kept.
///
/// ```
/// assert_eq!(udsink_conformance::plain("\x1b[2Jgone"), r"\u{1b}[2Jgone");
/// ```
pub fn plain(text: &str) -> String {
    let unsafe_char = |c: char| {
        let special = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}');
        special || (c.is_control() && c != '\n')
    };
    let escape = |c: char| {
        if unsafe_char(c) {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    text.chars().map(escape).collect()
}
