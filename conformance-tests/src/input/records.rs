//! Finds the records in JSON Lines, in pretty-printed objects, or in one array of either.

use std::io::{BufRead, Read};

use serde::Deserialize;
use serde_json::error::Category;
use udsink_proto::sink::v1::sink_request::Request;

use super::source::{BOM, Source};
use super::{error::Cause, record::Record};

const OR_LINES: &str = "To send each line whole, use `--format lines`";

#[derive(Default, PartialEq)]
pub(super) enum Records {
    #[default]
    Start,
    Bare,
    InArray,
    AfterArray,
}

impl Records {
    pub(super) fn next(&mut self, source: &mut Source) -> Result<Option<Request>, Cause> {
        loop {
            source.mark();
            match (source.fill_buf()?.first().copied(), &self) {
                (None, Self::InArray) => {
                    return Err(Cause::record("the input ends before its array's `]`"));
                }
                (None, _) => return Ok(None),
                (Some(b' ' | b'\t' | b'\r' | b'\n'), _) => {}
                (Some(b','), Self::Bare | Self::InArray) => {}
                (Some(b'['), Self::Start) => *self = Self::InArray,
                (Some(b']'), Self::InArray) => *self = Self::AfterArray,
                (Some(b'{'), Self::Start | Self::Bare | Self::InArray) => break,
                (Some(_), _) => {
                    let mut start = Vec::new();
                    source.take(3).read_until(b'\n', &mut start)?;
                    if start == BOM {
                        continue;
                    }
                    return Err(self.no_record(&start));
                }
            }
            source.consume(1);
        }
        if *self == Self::Start {
            *self = Self::Bare;
        }
        match Record::deserialize(&mut serde_json::Deserializer::from_reader(&mut *source)) {
            Ok(record) => record.into_request().map(Some),
            Err(error) => Err(explain(error, source.marked_line())),
        }
    }

    fn no_record(&self, start: &[u8]) -> Cause {
        Cause::record(match (self, start) {
            (Self::AfterArray, _) => "there is more after the array of records".to_owned(),
            (_, [b'#', ..] | [b'/', b'/' | b'*', ..]) => "JSON has no comments".to_owned(),
            _ => format!(r#"a record is a JSON object, such as {{"value": "hello"}}. {OR_LINES}"#),
        })
    }
}

/// Words a parser's error, whose lines count from the record's first.
fn explain(error: serde_json::Error, first_line: u64) -> Cause {
    let text = error.to_string();
    let (what, _) = text.rsplit_once(" at line ").unwrap_or((&text, ""));
    Cause::record(match error.classify() {
        Category::Io => return Cause::Io(error.into()),
        Category::Eof => "the input ends in the middle of this record".to_owned(),
        Category::Data if what.starts_with("unknown field") => format!("{what}. {OR_LINES}"),
        Category::Data => what.to_owned(),
        Category::Syntax if what == "invalid unicode code point" => {
            "the record is not UTF-8: save the file as UTF-8, or use `value_base64`".to_owned()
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
    use std::io;

    use super::*;

    #[test]
    fn an_endless_record_is_refused() {
        let endless = br#"{"value": ""#.chain(io::repeat(b'x'));
        let refusal = Records::default().next(&mut Source::new(endless, 1 << 20));
        assert_eq!(
            refusal.unwrap_err().to_string(),
            "a line or record can be 1 MiB long at most"
        );
    }
}
