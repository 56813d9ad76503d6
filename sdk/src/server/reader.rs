//! Cuts a request body into gRPC frames, and those into runs of datums.

use bytes::{Buf, Bytes, BytesMut};
use http_body_util::BodyExt;
use tonic::{Status, body::Body};

use super::Limits;
use crate::datum::wire::walk;
use crate::datum::{Datum, DecodeError};

/// A compression flag and a big-endian length.
pub(super) const PREFIX: usize = 5;

pub(super) struct Reader {
    body: Body,
    limits: Limits,
    /// What is left of the body's latest piece.
    piece: Bytes,
    /// The start of a frame that spans pieces.
    partial: BytesMut,
    batch_len: usize,
    batch_bytes: usize,
}

/// The datums of a batch that had arrived together.
pub(super) struct Run {
    pub(super) datums: Vec<Datum>,
    pub(super) is_last: bool,
}

/// A `SinkRequest` frame.
#[derive(Default)]
struct Envelope {
    request: Option<Datum>,
    eot: bool,
    sot: bool,
}

impl Reader {
    pub(super) fn new(body: Body, limits: Limits) -> Self {
        Self {
            body,
            limits,
            piece: Bytes::new(),
            partial: BytesMut::new(),
            batch_len: 0,
            batch_bytes: 0,
        }
    }

    pub(super) fn into_body(self) -> Body {
        self.body
    }

    /// Reads the first frame. It is `false` if the stream ended before any.
    pub(super) async fn handshake(&mut self) -> Result<bool, Status> {
        loop {
            match self.envelope()? {
                Some(Envelope {
                    sot: true,
                    request: None,
                    eot: false,
                }) => return Ok(true),
                Some(_) => {
                    return Err(Status::invalid_argument(
                        "the first frame must be a handshake",
                    ));
                }
                None if self.fill().await? => {}
                None => return Ok(false),
            }
        }
    }

    /// Waits for at least one frame, or gives `None` at the end of the stream. It is safe to cancel.
    pub(super) async fn run(&mut self) -> Result<Option<Run>, Status> {
        let mut datums = Vec::new();
        loop {
            let Some(envelope) = self.envelope()? else {
                if !datums.is_empty() {
                    return Ok(Some(Run {
                        datums,
                        is_last: false,
                    }));
                }
                match self.fill().await? {
                    true => continue,
                    false => return Ok(None),
                }
            };
            match envelope.request {
                _ if envelope.sot => return Err(Status::invalid_argument("a second handshake")),
                Some(datum) => {
                    self.admit(&datum)?;
                    datums.push(datum);
                }
                None if envelope.eot => {}
                None => {
                    return Err(Status::invalid_argument(
                        "a frame has neither a request nor EOT",
                    ));
                }
            }
            if envelope.eot {
                (self.batch_len, self.batch_bytes) = (0, 0);
                return Ok(Some(Run {
                    datums,
                    is_last: true,
                }));
            }
        }
    }

    fn admit(&mut self, datum: &Datum) -> Result<(), Status> {
        self.batch_len += 1;
        self.batch_bytes = self.batch_bytes.saturating_add(datum.encoded().len());
        let (limit, unit, setter) = if self.batch_len > self.limits.batch_len {
            (self.limits.batch_len, "messages", "with_max_batch_len")
        } else if self.batch_bytes > self.limits.batch_bytes {
            (self.limits.batch_bytes, "bytes", "with_max_batch_bytes")
        } else {
            return Ok(());
        };
        Err(Status::resource_exhausted(format!(
            "a batch is over the limit of {limit} {unit}: lower the vertex's `readBatchSize`, or \
             raise `Server::{setter}`"
        )))
    }

    /// Waits for the body's next piece. It is `false` at the end.
    async fn fill(&mut self) -> Result<bool, Status> {
        while let Some(frame) = self.body.frame().await {
            if let Ok(piece) = frame?.into_data() {
                self.piece = piece;
                return Ok(true);
            }
        }
        match self.partial.is_empty() {
            true => Ok(false),
            false => Err(Status::invalid_argument("the stream ended inside a frame")),
        }
    }

    fn envelope(&mut self) -> Result<Option<Envelope>, Status> {
        let undecodable = |error| Status::invalid_argument(format!("a frame is {error}"));
        let envelope = self.frame()?.map(decode).transpose();
        envelope.map_err(undecodable)
    }

    /// The next frame's body, or `None` once the piece is used up.
    fn frame(&mut self) -> Result<Option<Bytes>, Status> {
        if self.partial.is_empty()
            && let Some(len) = self.announced(&self.piece)?
            && self.piece.len() - PREFIX >= len
        {
            self.piece.advance(PREFIX);
            return Ok(Some(self.piece.split_to(len)));
        }
        self.gather(PREFIX);
        let Some(len) = self.announced(&self.partial)? else {
            return Ok(None);
        };
        if !self.gather(len.saturating_add(PREFIX)) {
            return Ok(None);
        }
        let mut frame = std::mem::take(&mut self.partial).freeze();
        frame.advance(PREFIX);
        Ok(Some(frame))
    }

    /// Moves bytes from the piece until the partial frame has `len`, and says whether it has.
    fn gather(&mut self, len: usize) -> bool {
        let wanted = len.saturating_sub(self.partial.len());
        let taken = wanted.min(self.piece.len());
        if taken > 0 {
            self.partial.reserve(wanted);
            self.partial.extend_from_slice(&self.piece[..taken]);
            self.piece.advance(taken);
        }
        if self.piece.is_empty() {
            // Lets the transport reuse its buffer.
            self.piece = Bytes::new();
        }
        taken == wanted
    }

    /// The length in the prefix at the start of `bytes`, if that is whole.
    fn announced(&self, bytes: &[u8]) -> Result<Option<usize>, Status> {
        let Some(&[compressed, a, b, c, d]) = bytes.first_chunk() else {
            return Ok(None);
        };
        let (len, limit) = (
            u32::from_be_bytes([a, b, c, d]) as usize,
            self.limits.message_size,
        );
        if compressed != 0 {
            return Err(Status::unimplemented("compressed frames are not supported"));
        }
        if len > limit {
            return Err(Status::resource_exhausted(format!(
                "a request of {len} bytes is over the limit of {limit} bytes, which \
                 `with_max_message_size` sets"
            )));
        }
        Ok(Some(len))
    }
}

fn decode(mut frame: Bytes) -> Result<Envelope, DecodeError> {
    let mut envelope = Envelope::default();
    let mut request: Option<&[u8]> = None;
    let mut merged = Vec::new();
    walk(&frame, |number, field| match number {
        1 => {
            // Protobuf merges the occurrences of a message, as concatenation does if each is whole.
            let next = field.bytes()?;
            if let Some(earlier) = request.replace(next) {
                walk(earlier, |_, _| Ok(()))?;
                merged.extend_from_slice(earlier);
            }
            Ok(())
        }
        2 => flag(field.bytes()?, &mut envelope.eot),
        3 => flag(field.bytes()?, &mut envelope.sot),
        _ => Ok(()),
    })?;
    if let Some(request) = request {
        if merged.is_empty() {
            // Narrowing the frame saves the two atomic operations of slicing it.
            let (start, len) = (
                request.as_ptr().addr() - frame.as_ptr().addr(),
                request.len(),
            );
            frame.advance(start);
            frame.truncate(len);
        } else {
            merged.extend_from_slice(request);
            frame = merged.into();
        }
        envelope.request = Some(Datum::decode(frame)?);
    }
    Ok(envelope)
}

fn flag(message: &[u8], flag: &mut bool) -> Result<(), DecodeError> {
    walk(message, |number, field| match number {
        1 => field.varint().map(|value| *flag = value != 0),
        _ => Ok(()),
    })
}
