use std::io::{BufRead, Read};

use bytes::BytesMut;
use serde_json::value::RawValue;
use udsink::Datum;
use udsink_proto::sink::v1::sink_request::Request;

use super::entry::{self, Entry};
use super::error::{Cause, Error};
use super::mismatch::{self, Mismatch};
use super::{binary, format::Format, json::compact, kcat, record};
use super::{source::Source, time, values::Values};
use crate::terminal;

/// The longest line or record, in bytes: room for the largest message in base64.
const MAX_TEXT: usize = 96 << 20;
/// Small messages share buffers of this size, which saves two allocations for each.
const BUFFER_LEN: usize = 64 << 10;

/// Reads messages one at a time, and ends after the first error.
///
/// Input that is plainly in another format is an error before the first message. Where that is only
/// possible, the user gets a warning.
///
/// It blocks only until a message is whole, so it suits a pipe. It holds one line or record of
/// at most 96 MiB, whose message must fit the engine's 64 MiB frame.
///
/// Records may repeat an id. The engine never puts one id in a batch twice, so whoever makes
/// batches of them must start a new one there.
pub(crate) struct Reader {
    source: Source,
    format: Option<Format>,
    values: Values,
    buffer: BytesMut,
    count: u64,
    ended: bool,
}

impl Reader {
    /// Reads `input`, which needs no buffer of its own, in the `format` that the user gave.
    pub(crate) fn new(input: impl Read + Send + 'static, format: Option<Format>) -> Self {
        Self {
            source: Source::new(input, MAX_TEXT),
            format,
            values: Values::default(),
            buffer: BytesMut::with_capacity(BUFFER_LEN),
            count: 0,
            ended: false,
        }
    }

    /// The next message, with only what the input gives.
    fn given(&mut self) -> Result<Option<Request>, Cause> {
        let bare = |value| Request {
            value,
            ..Request::default()
        };
        let format = self.format.unwrap_or_default();
        if format == Format::Lines {
            let line = self.source.next_line()?;
            // On any line, because `cat` may have joined a compressed file to others.
            binary::refuse_known_file(line.as_deref().unwrap_or_default())?;
            return Ok(line.map(bare));
        }
        let Some(value) = self.values.next(&mut self.source, format)? else {
            return Ok(None);
        };
        Ok(Some(match format {
            Format::Records => record::read(&value)?,
            Format::Kcat => kcat::read(&value)?,
            _ => bare(compact(value.parse::<&RawValue>()?.get())),
        }))
    }

    fn check_start(&mut self) -> Result<(), Cause> {
        let start = self.source.fill_buf()?;
        binary::refuse_known_file(start)?;
        match self.format {
            Some(Format::Lines) => Ok(()),
            _ => binary::refuse_binary(start),
        }
    }

    fn check_first(&self, first: &Request) -> Result<(), Cause> {
        match mismatch::find(&first.value, self.format) {
            Some(Mismatch::Certain(text)) => return Err(Cause::record(text)),
            Some(Mismatch::Possible(text)) => {
                terminal::note(format_args!("line {}: {text}", self.source.marked_line()));
            }
            None => {}
        }
        Ok(())
    }

    fn read(&mut self) -> Result<Option<Datum>, Cause> {
        if self.count == 0 {
            self.check_start()?;
        }
        let Some(mut request) = self.given()? else {
            return Ok(None);
        };
        if self.count == 0 {
            self.check_first(&request)?;
        }

        self.count += 1;
        if request.id.is_empty() {
            request.id = format!("input-{}-0", self.count);
        }
        request.event_time.get_or_insert_with(time::now);
        entry::first_try(request, &mut self.buffer).map(Some)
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
        read.map(|datum| datum.map(|datum| Entry { line, datum }))
            .map_err(|cause| Error { line, cause })
            .transpose()
    }
}
