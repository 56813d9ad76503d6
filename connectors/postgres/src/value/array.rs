//! Writes a JSON array in the text form of PostgreSQL's arrays.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::encoded::Encoded;
use super::kind::Kind;
use super::refusal::Refusal;
use super::text::{push_quoted, unquote};

/// PostgreSQL's own limit.
const MAX_DIMENSIONS: usize = 6;

pub(super) fn encode(kind: Kind, delimiter: char, json: &str) -> Result<Cow<'_, str>, Refusal> {
    if json.starts_with('[') {
        let mut writer = Writer {
            kind,
            delimiter,
            text: String::with_capacity(json.len() + json.len() / 2),
        };
        writer.array(json, 1)?;
        return Ok(writer.text.into());
    }
    if json.starts_with("\"{") && needs_no_check(kind) {
        return Ok(unquote(json)?);
    }
    Err("send a JSON array".into())
}

/// Whether the server reads such elements exactly, so that an array can come in its text form.
fn needs_no_check(kind: Kind) -> bool {
    match kind {
        Kind::Numeric { scale } => scale.is_none_or(|scale| scale > 0),
        Kind::Text { max_chars } => max_chars.is_none(),
        Kind::Integer { .. } | Kind::Boolean | Kind::Uuid | Kind::Json | Kind::Other { .. } => true,
        _ => false,
    }
}

struct Writer {
    kind: Kind,
    delimiter: char,
    text: String,
}

impl Writer {
    /// Writes an array, and gives the length of each of its dimensions, from the innermost.
    fn array(&mut self, json: &str, depth: usize) -> Result<Vec<usize>, Refusal> {
        if depth > MAX_DIMENSIONS {
            return Err("it has more than six dimensions".into());
        }
        let elements: Vec<&RawValue> =
            serde_json::from_str(json).map_err(|_| "it is not a JSON array")?;
        if elements.is_empty() && depth > 1 {
            return Err("an array cannot hold an empty array".into());
        }
        let mut shape = Vec::new();
        self.text.push('{');
        for (index, element) in elements.iter().enumerate() {
            if index == 0 {
                shape = self.element(element.get(), depth)?;
                continue;
            }
            self.text.push(self.delimiter);
            if self.element(element.get(), depth)? != shape {
                return Err("its inner arrays differ in length".into());
            }
        }
        self.text.push('}');
        shape.push(elements.len());
        Ok(shape)
    }

    fn element(&mut self, json: &str, depth: usize) -> Result<Vec<usize>, Refusal> {
        let can_be_an_array = matches!(self.kind, Kind::Json | Kind::Bytes)
            || self.kind == Kind::Other { takes_json: true };
        if json.starts_with('[') && !can_be_an_array {
            return self.array(json, depth + 1);
        }
        if json == "null" {
            self.text.push_str("NULL");
            return Ok(Vec::new());
        }
        match self.kind.encode(json)? {
            Encoded::Text(text) => push_quoted(&mut self.text, &text),
            value => push_quoted(&mut self.text, &value.to_string()),
        }
        Ok(Vec::new())
    }
}
