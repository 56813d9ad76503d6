use std::fmt;

use clap::ValueEnum;

/// How an input holds its messages. The variants' comments are the command's help.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, ValueEnum)]
pub(crate) enum Format {
    /// Each line is a value
    #[default]
    Lines,
    /// JSON Lines with `value` or `value_base64`, and optional `id`, `keys`, `headers`,
    /// `event_time`, `watermark`, `user_metadata` and `system_metadata`. Dead letters too
    Records,
    /// Each JSON value is a message, on however many lines
    Json,
    /// Each element of a JSON array is a message
    JsonArray,
    /// The output of `kcat -J`
    Kcat,
}

/// Writes its name in `--format`.
impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.to_possible_value().expect("no format is hidden");
        f.pad(value.get_name())
    }
}
