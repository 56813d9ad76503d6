//! Finds the JSON values of an input: one on each line, pretty-printed, or in arrays.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::error::Category;

use super::source::{BOM, Source};
use super::{error::Cause, format::Format};

const OR_LINES: &str = "To send each line whole, use `--format lines`";

/// One JSON value as it was written. Its strings may hold bytes that are not UTF-8.
#[derive(Debug)]
pub(super) struct Value {
    pub(super) text: Vec<u8>,
    /// The names of its members, if it is an object.
    names: HashMap<String, IgnoredAny>,
    pub(super) in_array: bool,
    line: u64,
}

impl Value {
    pub(super) fn has(&self, name: &str) -> bool {
        self.names.contains_key(name)
    }

    pub(super) fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Cause> {
        serde_json::from_slice(&self.text).map_err(|error| explain(error, self.line))
    }
}

#[derive(Default, PartialEq)]
pub(super) enum Values {
    #[default]
    Start,
    Bare,
    InArray,
    AfterArray,
}

impl Values {
    /// The next value. Only the JSON formats have values that are not objects.
    pub(super) fn next(
        &mut self,
        source: &mut Source,
        format: Format,
    ) -> Result<Option<Value>, Cause> {
        let first = loop {
            source.mark();
            let Some(byte) = source.fill_buf()?.first().copied() else {
                return match self {
                    Self::InArray => Err(Cause::record("the input ends before its array's `]`")),
                    _ => Ok(None),
                };
            };
            let takes_any_value = match format {
                Format::JsonArray => *self == Self::InArray,
                _ => format == Format::Json,
            };
            match (byte, &self) {
                (b' ' | b'\t' | b'\r' | b'\n', _) | (b',', Self::Bare | Self::InArray) => {}
                (b'[' | b'"' | b'-' | b'0'..=b'9' | b't' | b'f' | b'n', _) if takes_any_value => {
                    break byte;
                }
                (b'[', Self::Start | Self::AfterArray) => *self = Self::InArray,
                (b']', Self::InArray) => *self = Self::AfterArray,
                (b'{', Self::InArray) => break byte,
                (b'{', Self::Start | Self::Bare) if format != Format::JsonArray => break byte,
                // What kcat says on stderr, such as "% Reached end of topic".
                (b'%', _) if format == Format::Kcat => {
                    source.skip_until(b'\n')?;
                    continue;
                }
                _ => {
                    let mut start = Vec::new();
                    source.take(3).read_until(b'\n', &mut start)?;
                    if start == BOM {
                        continue;
                    }
                    return Err(self.no_value(&start, format));
                }
            }
            source.consume(1);
        };
        if *self == Self::Start {
            *self = Self::Bare;
        }

        let line = source.marked_line();
        let mut tee = Tee(source, Vec::new());
        let mut parser = serde_json::Deserializer::from_reader(&mut tee);
        let names = match first {
            b'{' => HashMap::deserialize(&mut parser),
            _ => IgnoredAny::deserialize(&mut parser).map(|_| HashMap::new()),
        };
        let names = names.map_err(|error| explain(error, line))?;
        let mut text = tee.1;
        // The parser finds the end of a number by reading one byte past it.
        let is_number = matches!(first, b'-' | b'0'..=b'9');
        match text.pop_if(|last| is_number && !last.is_ascii_digit()) {
            None | Some(b',' | b' ' | b'\t' | b'\r' | b'\n') => {}
            Some(b']') if *self == Self::InArray => *self = Self::AfterArray,
            Some(_) => return Err(self.no_value(&text, format)),
        }
        Ok(Some(Value {
            text,
            names,
            in_array: *self == Self::InArray,
            line,
        }))
    }

    fn no_value(&self, start: &[u8], format: Format) -> Cause {
        Cause::record(match (self, start, format) {
            (Self::AfterArray, ..) => "there is more after the array".to_owned(),
            (_, [b'#', ..] | [b'/', b'/' | b'*', ..], _) => "JSON has no comments".to_owned(),
            (Self::Start, _, Format::JsonArray) => {
                "this is not a JSON array. To send each JSON value, use `--format json`".to_owned()
            }
            (.., Format::Json | Format::JsonArray) => {
                format!("this is not a JSON value. {OR_LINES}")
            }
            (.., Format::Kcat) => {
                format!("this is not a JSON object: run kcat with `-J`. {OR_LINES}")
            }
            _ => format!(r#"a record is a JSON object, such as {{"value": "hello"}}. {OR_LINES}"#),
        })
    }
}

/// Keeps what the parser reads.
struct Tee<'a>(&'a mut Source, Vec<u8>);

impl Read for Tee<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        self.1.extend_from_slice(&buffer[..read]);
        Ok(read)
    }
}

/// Words a parser's error, whose lines count from the value's first.
fn explain(error: serde_json::Error, first_line: u64) -> Cause {
    let text = error.to_string();
    let (what, _) = text.rsplit_once(" at line ").unwrap_or((&text, ""));
    Cause::record(match error.classify() {
        Category::Io => return Cause::Io(error.into()),
        Category::Eof => "the input ends in the middle of this record".to_owned(),
        Category::Data => what.to_owned(),
        Category::Syntax if what == "invalid unicode code point" => {
            "the record is not UTF-8: save the file as UTF-8. Other bytes need `value_base64`, \
             in `--format records`"
                .to_owned()
        }
        Category::Syntax => match (error.line() as u64, error.column()) {
            (..=1, column) => format!("not valid JSON: {what}, at column {column}"),
            (2, 0) => "not valid JSON: the line ends inside a string".to_owned(),
            (line, _) => format!("not valid JSON: {what}, on line {}", first_line + line - 1),
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_record_is_refused() {
        let endless = br#"{"value": ""#.chain(io::repeat(b'x'));
        let refusal = Values::default().next(&mut Source::new(endless, 1 << 20), Format::Records);
        assert_eq!(
            refusal.unwrap_err().to_string(),
            "a line or record can be 1 MiB long at most"
        );
    }
}
