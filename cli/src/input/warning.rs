//! Warnings for a user whose input seems to be in another format than the one it is read in.

use std::io::Cursor;

use super::values::{Value, Values};
use super::{entry::Entry, format::Format, kcat, record, source::Source};

impl Entry {
    /// For the first entry of an input: a warning, if it seems that the user meant another format
    /// than `given`, or than the default.
    pub(crate) fn warning(&self, given: Option<Format>) -> Option<String> {
        match given {
            None => self.warning_for_a_line(),
            Some(Format::Json) if self.request.value.starts_with(b"[{") => Some(format!(
                "the array on line {} is sent as one message. To send each of its elements, \
                 pipe the input through `jq '.[]'`",
                self.line
            )),
            Some(_) => None,
        }
    }

    /// The same, for an input that was read as [`Format::Lines`] only by default.
    fn warning_for_a_line(&self) -> Option<String> {
        let (line, text) = (self.line, self.request.value.trim_ascii());
        if matches!(text, b"[" | b"{" | b"[{") {
            return Some(format!(
                "line {line} opens JSON that goes on over several lines, but each line is sent \
                 as a message. Pass `--format json` to send each JSON value, or `--format records` \
                 if these are records. `jq -c '.[]'` gives each element of an array its own line"
            ));
        }
        if text.contains(&b'\r') {
            return Some(format!(
                "line {line} has a carriage return inside it, which does not end a message. If \
                 the lines end in CR alone, convert them: `tr '\\r' '\\n'`"
            ));
        }
        let (kind, format, field) = match first_object(text)? {
            object if kcat::is_envelope(&object) => ("the output of `kcat -J`", "kcat", "payload"),
            object if record::read(&object).is_ok() => ("a record", "records", "value"),
            _ => return None,
        };
        Some(format!(
            "line {line} looks like {kind}, but is sent whole as the value. Pass \
             `--format {format}` to send its `{field}`, or `--format lines` to hide this note"
        ))
    }
}

fn first_object(text: &[u8]) -> Option<Value> {
    let mut source = Source::new(Cursor::new(text.to_vec()), text.len());
    Values::default().next(&mut source, Format::Records).ok()?
}
