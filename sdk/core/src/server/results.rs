//! The frames that the server sends.

use bytes::{BufMut, Bytes};
use prost::{Message as _, encode_length_delimiter, length_delimiter_len};
use udsink_proto::sink::v1::{self, SinkResponse, Status, sink_response};
use udsink_proto::{MAX_FRAME_SIZE, metadata, nack_options};

use super::envelope::PREFIX;
use crate::outcome::{Kind, wire_groups};
use crate::telemetry::{self, warn_throttled};
use crate::{Message, Outcome};

/// The key of a length-delimited field 1: both `SinkResponse.results` and `Result.id`.
const FIELD_1: u8 = 0x0a;
/// The metric's labels, by the number of the status.
const LABELS: [&str; 6] = [
    "success",
    "failure",
    "fallback",
    "serve",
    "on_success",
    "nack",
];

pub(super) fn ready(ready: bool) -> Bytes {
    single(&v1::ReadyResponse { ready })
}

pub(super) fn handshake() -> Bytes {
    single(&SinkResponse {
        handshake: Some(v1::Handshake { sot: true }),
        ..SinkResponse::default()
    })
}

/// A batch's results in as many frames as `limit` needs, then EOT in a frame of its own.
///
/// It also gives the failures and the fallbacks that those frames hold, by index.
pub(super) fn encode(
    results: Vec<(&[u8], Outcome)>,
    limit: usize,
) -> (Bytes, Vec<(usize, Outcome)>) {
    // The engine's own limit holds, however high the server's is.
    let limit = limit.min(MAX_FRAME_SIZE);
    let usual: usize = results.iter().map(|(id, _)| id.len() + 4).sum();
    let mut frames = Frames::with_capacity(usual + 4 * PREFIX);
    let mut counts = [0; LABELS.len()];
    let mut refused = Vec::new();
    for (index, (id, outcome)) in results.into_iter().enumerate() {
        if matches!(outcome.0, Kind::Success) {
            // Nearly every result is only an id, and this saves allocating it.
            let out = frames.result(field_len(id.len()), limit);
            put_key(id.len(), out);
            out.extend_from_slice(id);
            counts[Status::Success as usize] += 1;
            continue;
        }
        let is_refused = matches!(outcome.0, Kind::Failure(_) | Kind::Fallback(_));
        let mut refusal = is_refused.then(|| outcome.clone());
        let mut result = wire(id, outcome);
        let len = field_len(result.encoded_len());
        if len > limit {
            let reason = format!("a result of {len} bytes is over the limit of {limit} bytes");
            warn_throttled!("{reason}");
            let failure = Outcome::failure(reason);
            refusal = Some(failure.clone());
            result = wire(id, failure);
        }
        refused.extend(refusal.map(|outcome| (index, outcome)));
        put(&result, frames.result(result.encoded_len(), limit));
        counts[result.status() as usize] += 1;
    }
    for (label, count) in LABELS.into_iter().zip(counts) {
        telemetry::count("udsink_messages_total", &[("status", label)], count);
    }
    let eot = SinkResponse {
        status: Some(v1::TransmissionStatus { eot: true }),
        ..SinkResponse::default()
    };
    (frames.end_with(&eot), refused)
}

struct Frames {
    bytes: Vec<u8>,
    /// Where the body of the unfinished frame starts.
    open: Option<usize>,
}

impl Frames {
    fn with_capacity(capacity: usize) -> Self {
        Self {
            bytes: Vec::with_capacity(capacity),
            open: None,
        }
    }

    /// Where to write a result of `len` bytes: in the open frame, if it has room.
    #[inline(always)]
    fn result(&mut self, len: usize, limit: usize) -> &mut Vec<u8> {
        let has_room = |start| self.bytes.len() - start + field_len(len) <= limit;
        if !self.open.is_some_and(has_room) {
            self.start();
        }
        put_key(len, &mut self.bytes);
        &mut self.bytes
    }

    fn start(&mut self) {
        self.finish();
        self.bytes.put_bytes(0, PREFIX);
        self.open = Some(self.bytes.len());
    }

    fn finish(&mut self) {
        if let Some(start) = self.open.take() {
            let len = (self.bytes.len() - start) as u32;
            self.bytes[start - 4..start].copy_from_slice(&len.to_be_bytes());
        }
    }

    fn end_with(mut self, message: &impl prost::Message) -> Bytes {
        self.start();
        put(message, &mut self.bytes);
        self.finish();
        self.bytes.into()
    }
}

fn single(message: &impl prost::Message) -> Bytes {
    Frames::with_capacity(0).end_with(message)
}

fn field_len(len: usize) -> usize {
    1 + length_delimiter_len(len) + len
}

#[inline]
fn put_key(len: usize, out: &mut Vec<u8>) {
    out.push(FIELD_1);
    match len {
        ..0x80 => out.push(len as u8),
        _ => encode_length_delimiter(len, out).expect("a Vec grows"),
    }
}

fn put(message: &impl prost::Message, out: &mut Vec<u8>) {
    message.encode(out).expect("a Vec grows");
}

fn wire(id: &[u8], outcome: Outcome) -> sink_response::Result {
    let mut result = sink_response::Result {
        id: String::from_utf8_lossy(id).into_owned(),
        ..sink_response::Result::default()
    };
    let status = match outcome.0 {
        Kind::Success => Status::Success,
        Kind::Fallback(_) => Status::Fallback,
        Kind::Failure(text) => {
            result.err_msg = text.to_string();
            Status::Failure
        }
        Kind::Serve(payload) => {
            result.serve_response = payload.map(Vec::from);
            Status::Serve
        }
        Kind::OnSuccess(message) => {
            result.on_success_msg = message.map(|message| wire_message(*message));
            Status::OnSuccess
        }
        Kind::Nack(nack) => {
            let (options, nack_map) = *nack;
            let is_bare = options.is_none() && nack_map.is_empty();
            let options = options.unwrap_or_default();
            result.nack_options = (!is_bare).then_some(nack_options::NackOptions {
                reason: options.reason,
                max_deliveries: options.max_deliveries,
                delay: options.delay,
                nack_map,
            });
            Status::Nack
        }
    };
    result.set_status(status);
    result
}

fn wire_message(message: Message) -> sink_response::result::Message {
    sink_response::result::Message {
        value: message.value,
        keys: message.keys.unwrap_or_default(),
        metadata: message.user_metadata.map(|groups| metadata::Metadata {
            user_metadata: wire_groups(groups),
            ..metadata::Metadata::default()
        }),
    }
}
