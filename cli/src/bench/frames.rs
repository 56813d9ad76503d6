//! A batch that is encoded once, and made new for each sending by overwriting a few bytes.
//!
//! Every part that changes has a fixed width, so the frames of one template have the same layout.

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use bytes::{Bytes, BytesMut};
use memchr::memmem;
use prost::Message;
use udsink_proto::engine::frame;
use udsink_proto::sink::v1::sink_request::Request;

use super::messages::{
    EVENT_SECONDS, ID_PREFIX, KEY_PREFIX, MARK_DIGITS, SERIAL, WATERMARK_SECONDS,
};
use super::messages::{Messages, Template, id, width};

/// It has 15 digits, and starts from the time, so that a run seldom repeats an earlier one's.
static NEXT_MARK: LazyLock<AtomicU64> = LazyLock::new(|| {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    AtomicU64::new(10u64.pow(14) + (now.as_nanos() / 100) as u64 % (8 * 10u64.pow(14)))
});

pub(super) struct Frames {
    pieces: Vec<Bytes>,
    /// One for each template.
    layouts: Vec<Layout>,
    /// The results of a sink that acknowledges the latest sending in order.
    acknowledgements: Vec<u8>,
    /// The length of one acknowledgement, and where its id's serial is.
    acknowledgement: (usize, usize),
    keys: u32,
    next_key: u32,
}

/// Where the parts that change are in a frame.
struct Layout {
    length: usize,
    /// In the id, and in a made-up value that has room for the id.
    serials: Vec<usize>,
    marks: Vec<usize>,
    made_up: Option<MadeUp>,
}

/// What a message of the input keeps as it was given.
struct MadeUp {
    key: Range<usize>,
    event_seconds: usize,
    watermark_seconds: usize,
}

impl Layout {
    fn new(template: &Template, keys: u32) -> Self {
        let sample = frame::request(template.request.clone());
        let length = sample.len();
        if template.line.is_none() {
            let offsets = |part: &[u8]| memmem::find_iter(&sample, part).collect::<Vec<_>>();
            let key = offsets(KEY_PREFIX.as_bytes())[0] + KEY_PREFIX.len();
            return Self {
                length,
                serials: offsets(SERIAL.as_bytes()),
                marks: Vec::new(),
                made_up: Some(MadeUp {
                    key: key..key + width(keys),
                    event_seconds: offsets(&varint(EVENT_SECONDS))[0],
                    watermark_seconds: offsets(&varint(WATERMARK_SECONDS))[0],
                }),
            };
        }
        // The user's bytes may look like anything, so these are counted back from the frame's end.
        // Fields are encoded in the order of their numbers, and an id follows a tag and a length.
        let mut rest = Request {
            keys: Vec::new(),
            value: Vec::new(),
            ..template.request.clone()
        };
        let value = length - rest.encoded_len() - template.request.value.len();
        (rest.event_time, rest.watermark) = (None, None);
        Self {
            length,
            serials: vec![length - rest.encoded_len() + 2 + ID_PREFIX.len()],
            marks: template.marks.iter().map(|mark| value + mark).collect(),
            made_up: None,
        }
    }
}

impl Frames {
    pub(super) fn new(messages: &Messages) -> Self {
        let load = messages.load;
        let indexes = 0..load.batch_size;
        let first = frame::acknowledgements([id(load, 0)]);
        let serial = memmem::find(&first, SERIAL.as_bytes()).unwrap_or_default();
        Self {
            layouts: (messages.templates.iter())
                .map(|template| Layout::new(template, load.keys))
                .collect(),
            pieces: frame::batch(indexes.clone().map(|index| messages.request(index))).collect(),
            acknowledgement: (first.len(), serial),
            acknowledgements: frame::acknowledgements(indexes.map(|index| id(load, index))),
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
        let mut layouts = self.layouts.iter().cycle().peekable();
        for piece in &mut self.pieces {
            // No copy is made, because the connection has let go of the last sending.
            let mut bytes = BytesMut::from(std::mem::take(piece));
            let mut rest = &mut bytes[..];
            // What is left over is the EOT, which is shorter than any message.
            while let Some(layout) = layouts.next_if(|layout| layout.length <= rest.len()) {
                let frame;
                (frame, rest) = rest.split_at_mut(layout.length);
                for &offset in &layout.serials {
                    frame[offset..][..digits.len()].copy_from_slice(&digits);
                }
                if !layout.marks.is_empty() {
                    let mark = NEXT_MARK.fetch_add(1, Relaxed);
                    for &offset in &layout.marks {
                        decimal(&mut frame[offset..][..MARK_DIGITS], mark);
                    }
                }
                if let Some(parts) = &layout.made_up {
                    decimal(&mut frame[parts.key.clone()], self.next_key.into());
                    self.next_key = (self.next_key + 1) % self.keys;
                    frame[parts.event_seconds..][..event.len()].copy_from_slice(&event);
                    frame[parts.watermark_seconds..][..watermark.len()].copy_from_slice(&watermark);
                }
            }
            *piece = bytes.freeze();
        }
        let (length, offset) = self.acknowledgement;
        for result in self.acknowledgements.chunks_exact_mut(length) {
            result[offset..][..digits.len()].copy_from_slice(&digits);
        }
    }

    pub(super) fn pieces(&self) -> &[Bytes] {
        &self.pieces
    }

    pub(super) fn acknowledgements(&self) -> &[u8] {
        &self.acknowledgements
    }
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
