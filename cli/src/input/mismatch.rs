//! Notices from the first message that the user probably meant another `--format`.

use std::io::Cursor;

use serde::de::IgnoredAny;

use super::values::{Value, Values};
use super::{format::Format, kcat, record, source::Source};

const OR_LINES: &str = "To send each line whole, pass `--format lines`";
const OR_SPLIT: &str = "To send each element of an array, pass `--format json-array`";

/// What is wrong, and the remedy.
#[derive(Debug)]
pub(super) enum Mismatch {
    /// Nothing may be sent.
    Certain(String),
    /// The user may well mean it, and only gets a warning.
    Possible(String),
}

/// `first` is the first message's value, and `given` is `--format`.
pub(super) fn find(first: &[u8], given: Option<Format>) -> Option<Mismatch> {
    let first = first.trim_ascii();
    match given {
        None | Some(Format::Json) if is_array_of_objects(first) => Some(Mismatch::Possible(
            format!("this array is sent as one message. {OR_SPLIT}"),
        )),
        None => in_a_line(first),
        Some(_) => None,
    }
}

fn is_array_of_objects(text: &[u8]) -> bool {
    text.strip_prefix(b"[")
        .is_some_and(|rest| rest.trim_ascii().starts_with(b"{"))
        && serde_json::from_slice::<IgnoredAny>(text).is_ok()
}

fn in_a_line(line: &[u8]) -> Option<Mismatch> {
    if line.contains(&b'\r') {
        return Some(Mismatch::Certain(format!(
            "a carriage return does not end a message. If the lines end in CR alone, convert them \
             with `tr '\\r' '\\n'`. {OR_LINES}"
        )));
    }
    if matches!(line, [b'[' | b'{', ..])
        && serde_json::from_slice::<IgnoredAny>(line).is_err_and(|error| error.is_eof())
    {
        let text = format!(
            "this JSON does not end on its line. To send each JSON value, pass `--format json`, or \
             `--format records` if they are records. {OR_SPLIT}. {OR_LINES}"
        );
        // Anything but a line that opens more, or ends a member, may be one cut-off message.
        return Some(match line.last() {
            Some(b'[' | b'{' | b',') => Mismatch::Certain(text),
            _ => Mismatch::Possible(text),
        });
    }

    let object = first_object(line)?;
    let advice = |kind, format| {
        format!(
            "this looks like {kind}. To send the message inside it, pass `--format {format}`. \
             {OR_LINES}"
        )
    };
    if kcat::is_envelope(&object) {
        return Some(Mismatch::Certain(advice("the output of `kcat -J`", "kcat")));
    }
    record::read(&object).ok()?;
    let mismatch = if object.has("value_base64") && object.has("version") {
        Mismatch::Certain(advice("a dead letter", "records"))
    } else {
        // An event may well have a field called `value`.
        Mismatch::Possible(advice("a record, but is sent whole", "records"))
    };
    Some(mismatch)
}

fn first_object(text: &[u8]) -> Option<Value> {
    let mut source = Source::new(Cursor::new(text.to_vec()), text.len());
    Values::default().next(&mut source, Format::Records).ok()?
}
