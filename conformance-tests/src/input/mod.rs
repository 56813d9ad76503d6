//! The input formats of `udsink run` and `udsink check`.
//!
//! ```
//! use udsink_conformance::input::{Format, Reader};
//!
//! let file = r#"{"keys": ["eu"], "value": {"order": 1}}"#;
//! for entry in Reader::new(file.as_bytes(), Format::Records) {
//!     let entry = entry?;
//!     assert_eq!(entry.line, 1);
//!     assert_eq!(entry.request.value, br#"{"order":1}"#);
//! }
//! # Ok::<(), udsink_conformance::input::Error>(())
//! ```

mod error;
mod format;
mod record;
mod records;
mod source;
mod time;

use std::{collections::HashMap, fmt, io::Read};

use prost::Message;
use udsink_proto::MAX_FRAME_SIZE;
use udsink_proto::metadata::KeyValueGroup;
use udsink_proto::sink::v1::sink_request::Request;

pub use self::error::Error;
pub use self::format::{Format, UnknownFormat};
use self::{error::Cause, records::Records, source::Source};

/// The longest line or record, in bytes: room for the largest message in base64.
const MAX_TEXT: usize = 96 << 20;
/// What a frame needs around its message, and for a retry count that grows.
const FRAME_MARGIN: usize = 32;

/// One message of the input.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Entry {
    /// The line on which it starts, from 1.
    pub line: u64,
    /// The message as the engine sends it on the first try. Unless the input says otherwise, its
    /// id is `input-N-0` for the Nth message, its event time is now, and it has no watermark.
    pub request: Request,
}

/// Reads messages one at a time, and ends after the first error.
///
/// It blocks only until a message is whole, so it suits a pipe. It holds one line or record of
/// at most 96 MiB, whose message must fit the engine's 64 MiB frame.
///
/// Records may repeat an id. The engine never puts one id in a batch twice, so whoever makes
/// batches of them must start a new one there.
pub struct Reader {
    source: Source,
    records: Option<Records>,
    count: u64,
    ended: bool,
}

impl Reader {
    /// Reads `input`, which needs no buffer of its own.
    pub fn new(input: impl Read + Send + 'static, format: Format) -> Self {
        Self {
            source: Source::new(input, MAX_TEXT),
            records: (format == Format::Records).then(Records::default),
            count: 0,
            ended: false,
        }
    }

    fn read(&mut self) -> Result<Option<Request>, Cause> {
        let request = match &mut self.records {
            Some(records) => records.next(&mut self.source)?,
            None => self.source.next_line()?.map(|value| Request {
                value,
                ..Request::default()
            }),
        };
        let Some(mut request) = request else {
            return Ok(None);
        };

        self.count += 1;
        if request.id.is_empty() {
            request.id = format!("input-{}-0", self.count);
        }
        request.event_time.get_or_insert_with(time::now);
        let key_value = HashMap::from([("retry_count".to_owned(), b"0".to_vec())]);
        let groups = &mut request.metadata.get_or_insert_default().sys_metadata;
        groups.insert("sink".to_owned(), KeyValueGroup { key_value });

        if request.encoded_len() + FRAME_MARGIN > MAX_FRAME_SIZE {
            return Err(Cause::OverFrame);
        }
        Ok(Some(request))
    }
}

impl Iterator for Reader {
    type Item = Result<Entry, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let read = self.read();
        self.ended = !matches!(read, Ok(Some(_)));
        let line = self.source.marked_line();
        read.map(|request| request.map(|request| Entry { line, request }))
            .map_err(|cause| Error { line, cause })
            .transpose()
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").finish_non_exhaustive()
    }
}

impl Entry {
    /// For the first entry of an input that was read as [`Format::Lines`] only by default: a
    /// note for the user, if it seems that the input is in another form.
    #[doc(hidden)]
    pub fn doubt(&self) -> Option<String> {
        let line = self.line;
        match self.request.value.trim_ascii() {
            b"[" | b"{" | b"[{" => Some(format!(
                "line {line} opens JSON that goes on over several lines, but each line is sent \
                 as a message. Put one value on each line (`jq -c`), or pass `--format records` \
                 if these are records"
            )),
            text if text.contains(&b'\r') => Some(format!(
                "line {line} has a carriage return inside it, which does not end a message. If \
                 the lines end in CR alone, convert them: `tr '\\r' '\\n'`"
            )),
            text if record::is_record(text.strip_prefix(b"[").unwrap_or(text)) => Some(format!(
                "line {line} looks like a record, but is sent whole as the value. Pass \
                 `--format records` to send its `value`, or `--format lines` to hide this note"
            )),
            _ => None,
        }
    }
}
