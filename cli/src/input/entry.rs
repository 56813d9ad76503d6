//! A message of the input, encoded as the engine sends it on the first try.

use std::sync::LazyLock;

use bytes::BytesMut;
use prost::Message;
use udsink::Datum;
use udsink_proto::MAX_FRAME_SIZE;
use udsink_proto::sink::v1::sink_request::Request;

use super::error::Cause;

/// What a frame needs around its message, and for a retry count that grows.
const FRAME_MARGIN: usize = 32;

/// The metadata of a message that brings none. Building its maps would take longer than reading
/// the message, so it is encoded once.
static BARE_METADATA: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut request = Request::default();
    mark_first_try(&mut request);
    request.encode_to_vec()
});

/// One message of the input.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    /// The line on which it starts, from 1.
    pub(crate) line: u64,
    /// Unless the input says otherwise, its id is `input-N-0` for the Nth message, its event time is
    /// now, and it has no watermark.
    pub(crate) datum: Datum,
}

impl Entry {
    /// The message with fields that can be changed.
    pub(crate) fn request(&self) -> Request {
        Request::decode(self.datum.encoded()).expect("a datum is a request")
    }
}

/// Adds a retry count of 0, and encodes the message into the free part of `buffer`.
pub(super) fn first_try(mut request: Request, buffer: &mut BytesMut) -> Result<Datum, Cause> {
    let mut last_field: &[u8] = &[];
    if request.metadata.is_some() {
        mark_first_try(&mut request);
    } else {
        last_field = &BARE_METADATA;
    }
    let len = request.encoded_len() + last_field.len();
    if len + FRAME_MARGIN > MAX_FRAME_SIZE {
        return Err(Cause::OverFrame);
    }
    buffer.reserve(len);
    request.encode(buffer).expect("there is room");
    buffer.extend_from_slice(last_field);
    Ok(Datum::decode(buffer.split().freeze()).expect("a request is a datum"))
}

fn mark_first_try(request: &mut Request) {
    let groups = &mut request.metadata.get_or_insert_default().sys_metadata;
    let sink = &mut groups.entry("sink".to_owned()).or_default().key_value;
    sink.insert("retry_count".to_owned(), b"0".to_vec());
}
