//! A batch that is encoded once, and made new for each sending by overwriting a few bytes.
//!
//! Every field has a fixed width, so all frames have the same length and layout.

use std::collections::HashMap;

use bytes::{Bytes, BytesMut};
use prost::Message;
use udsink_proto::Timestamp;
use udsink_proto::engine::frame;
use udsink_proto::metadata::{KeyValueGroup, Metadata};
use udsink_proto::sink::v1::{SinkResponse, sink_request::Request, sink_response};

use super::args::Load;

/// Stands where each sending's serial number goes.
const SERIAL: &str = "################";
const ID_PREFIX: &str = "bench-";
const KEY_PREFIX: &str = "key-";
/// Stand for the seconds of the two times. Like every second from 1978 on, each takes five bytes.
const EVENT_SECONDS: u64 = 1_111_111_111;
const WATERMARK_SECONDS: u64 = 1_222_222_222;

pub(super) struct Frames {
    pieces: Vec<Bytes>,
    layout: Layout,
    /// The results of a sink that acknowledges the latest sending in order.
    acknowledgements: Vec<u8>,
    keys: u32,
    next_key: u32,
}

/// Where the parts that change are in a frame.
struct Layout {
    length: usize,
    key: std::ops::Range<usize>,
    /// In the id, and in a value that has room for the id.
    serials: Vec<usize>,
    event_seconds: usize,
    watermark_seconds: usize,
    /// The length of one acknowledgement, and where its id's serial is.
    acknowledgement: (usize, usize),
}

/// The bytes of one batch.
pub(super) fn size(load: Load) -> u64 {
    frame::request(request(load, 0)).len() as u64 * u64::from(load.batch_size)
}

impl Frames {
    pub(super) fn new(load: Load) -> Self {
        let sample = frame::request(request(load, 0));
        let offsets = |mark: &[u8]| memchr::memmem::find_iter(&sample, mark).collect::<Vec<_>>();
        let key = offsets(KEY_PREFIX.as_bytes())[0] + KEY_PREFIX.len();
        let indexes = 0..load.batch_size;
        let acknowledgement = |index| {
            let result = sink_response::Result {
                id: id(load, index),
                ..Default::default()
            };
            SinkResponse {
                results: vec![result],
                ..Default::default()
            }
            .encode_to_vec()
        };
        let first = acknowledgement(0);
        let serial = memchr::memmem::find(&first, SERIAL.as_bytes()).unwrap_or_default();
        Self {
            layout: Layout {
                length: sample.len(),
                key: key..key + width(load.keys),
                serials: offsets(SERIAL.as_bytes()),
                event_seconds: offsets(&varint(EVENT_SECONDS))[0],
                watermark_seconds: offsets(&varint(WATERMARK_SECONDS))[0],
                acknowledgement: (first.len(), serial),
            },
            pieces: frame::batch(indexes.clone().map(|index| request(load, index))).collect(),
            acknowledgements: indexes.flat_map(acknowledgement).collect(),
            keys: load.keys,
            next_key: 0,
        }
    }

    /// Turns the batch into one that no sink has seen, given a `serial` that none has. Its keys
    /// go on from those of `previous`.
    pub(super) fn renew(&mut self, previous: &Self, serial: u64, now_seconds: u64) {
        self.next_key = previous.next_key;
        let mut digits = [0; SERIAL.len()];
        decimal(&mut digits, serial);
        let (event, watermark) = (varint(now_seconds), varint(now_seconds.saturating_sub(1)));
        let layout = &self.layout;
        for piece in &mut self.pieces {
            // No copy is made, because the connection has let go of the last sending.
            let mut bytes = BytesMut::from(std::mem::take(piece));
            // What is left over is the EOT.
            for frame in bytes.chunks_exact_mut(layout.length) {
                decimal(&mut frame[layout.key.clone()], self.next_key.into());
                self.next_key = (self.next_key + 1) % self.keys;
                for &offset in &layout.serials {
                    frame[offset..][..digits.len()].copy_from_slice(&digits);
                }
                frame[layout.event_seconds..][..event.len()].copy_from_slice(&event);
                frame[layout.watermark_seconds..][..watermark.len()].copy_from_slice(&watermark);
            }
            *piece = bytes.freeze();
        }
        let (length, offset) = layout.acknowledgement;
        for result in self.acknowledgements.chunks_exact_mut(length) {
            result[offset..][..digits.len()].copy_from_slice(&digits);
        }
    }

    pub(super) fn pieces(&self) -> &[Bytes] {
        &self.pieces
    }

    /// Whether `frame` is whole acknowledgements, and the next after the first `matched` bytes.
    pub(super) fn continues_with(&self, matched: usize, frame: &[u8]) -> bool {
        frame.len().is_multiple_of(self.layout.acknowledgement.0)
            && self.acknowledgements[matched..].starts_with(frame)
    }

    pub(super) fn acknowledgements(&self) -> &[u8] {
        &self.acknowledgements
    }
}

fn request(load: Load, index: u32) -> Request {
    let time = |seconds| Timestamp {
        seconds: seconds as i64,
        nanos: 123_000_000,
    };
    let key_value = HashMap::from([("retry_count".into(), b"0".into())]);
    let id = id(load, index);
    Request {
        keys: vec![format!("{KEY_PREFIX}{}", "0".repeat(width(load.keys)))],
        value: value(&id, load.value_size as usize),
        event_time: Some(time(EVENT_SECONDS)),
        watermark: Some(time(WATERMARK_SECONDS)),
        id,
        headers: HashMap::from([
            ("content-type".into(), "application/json".into()),
            ("user-agent".into(), "udsink-bench".into()),
        ]),
        metadata: Some(Metadata {
            sys_metadata: HashMap::from([("sink".into(), KeyValueGroup { key_value })]),
            ..Metadata::default()
        }),
    }
}

fn id(load: Load, index: u32) -> String {
    format!("{ID_PREFIX}{SERIAL}-{index:00$}", width(load.batch_size))
}

fn value(id: &str, size: usize) -> Vec<u8> {
    const END: &str = r#""}"#;
    let mut json = Vec::from(format!(r#"{{"id":"{id}","pad":""#));
    if json.len() + END.len() > size {
        json = Vec::from(r#"{"pad":""#);
    }
    json.resize(size - END.len(), b'x');
    json.extend(END.as_bytes());
    json
}

/// The digits that it takes to number `count` things from 0.
fn width(count: u32) -> usize {
    (count - 1).to_string().len()
}

fn decimal(digits: &mut [u8], mut number: u64) {
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}

fn varint(number: u64) -> [u8; 5] {
    std::array::from_fn(|index| (number >> (7 * index)) as u8 & 0x7f | u8::from(index < 4) << 7)
}
