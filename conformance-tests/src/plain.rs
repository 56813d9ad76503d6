/// Escapes what could move a terminal's cursor or reorder its text, and what XML cannot hold.
/// Line feeds are kept.
pub fn plain(text: &str) -> String {
    let unsafe_char = |c: char| {
        let special = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}');
        special || (c.is_control() && c != '\n')
    };
    let escape = |c: char| match unsafe_char(c) {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    text.chars().map(escape).collect()
}
