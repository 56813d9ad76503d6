//! Cuts a request body into gRPC frames, and those into batches.

use bytes::{Buf, Bytes, BytesMut};
use http_body_util::BodyExt;
use tonic::{Status, body::Body};

use super::envelope::{self, Flags, PREFIX};
use super::settings::Limits;
use super::status::{gone, invalid};
use crate::Datum;

/// The largest message that a reader keeps after its batch, in bytes.
const MAX_KEPT: usize = 1 << 20;

pub(super) struct Reader {
    body: Body,
    limits: Limits,
    /// What is left of the body's latest piece.
    piece: Bytes,
    /// The start of a frame that spans pieces.
    partial: BytesMut,
    /// How many messages the previous batch had, which the next is likely to have too.
    usual_len: usize,
    /// The last message of each of the latest batches. An allocator gives memory back to the kernel
    /// only above the highest buffer that is in use, so these keep a batch's memory for the next.
    /// Getting it from the kernel afresh for each batch can double the CPU time.
    kept: [Option<Datum>; 4],
}

impl Reader {
    pub(super) fn new(body: Body, limits: Limits) -> Self {
        Self {
            body,
            limits,
            piece: Bytes::new(),
            partial: BytesMut::new(),
            usual_len: 0,
            kept: Default::default(),
        }
    }

    pub(super) fn into_body(self) -> Body {
        self.body
    }

    /// Reads the first frame. It is `false` if the stream ended before any.
    pub(super) async fn handshake(&mut self) -> Result<bool, Status> {
        let mut datums = Vec::new();
        loop {
            if let Some(flags) = self.frame(&mut datums)? {
                if flags.sot && !flags.eot && datums.is_empty() {
                    return Ok(true);
                }
                return Err(invalid("the first frame must be a handshake"));
            }
            if !self.fill().await? {
                return Ok(false);
            }
        }
    }

    /// Waits for the first bytes of the next batch. It is `false` at the end of the stream.
    pub(super) async fn wait_for_batch(&mut self) -> Result<bool, Status> {
        Ok(!self.piece.is_empty() || self.fill().await?)
    }

    /// Reads up to the frame that ends the batch.
    pub(super) async fn batch(&mut self) -> Result<Vec<Datum>, Status> {
        let mut datums = Vec::with_capacity(self.usual_len);
        let mut bytes = 0;
        while !self.read_piece(&mut datums, &mut bytes)? {
            if !self.fill().await? {
                return Err(Status::aborted("the stream ended inside a batch"));
            }
        }
        self.usual_len = datums.len();
        let is_small = |datum: &&Datum| datum.encoded().len() <= MAX_KEPT;
        self.kept.rotate_right(1);
        self.kept[0] = datums.last().filter(is_small).cloned();
        Ok(datums)
    }

    /// Adds the messages that have arrived, and says whether the batch has ended.
    fn read_piece(&mut self, datums: &mut Vec<Datum>, bytes: &mut usize) -> Result<bool, Status> {
        let mut seen = datums.len();
        while let Some(flags) = self.frame(datums)? {
            if flags.sot {
                return Err(invalid("a second handshake"));
            }
            if let Some(datum) = datums.get(seen) {
                seen += 1;
                *bytes = bytes.saturating_add(datum.encoded().len());
                self.check_limits(seen, *bytes)?;
            } else if !flags.eot {
                return Err(invalid("a frame has neither a request nor EOT"));
            }
            if flags.eot {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline(always)]
    fn check_limits(&self, len: usize, bytes: usize) -> Result<(), Status> {
        let (limit, unit, setter) = if len > self.limits.batch_len {
            (self.limits.batch_len, "messages", "with_max_batch_len")
        } else if bytes > self.limits.batch_bytes {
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
        // Even a piece that is used up keeps the transport from reusing its buffer.
        self.piece = Bytes::new();
        while let Some(frame) = self.body.frame().await {
            if let Ok(piece) = frame.map_err(|_| gone())?.into_data()
                && !piece.is_empty()
            {
                self.piece = piece;
                return Ok(true);
            }
        }
        if !self.partial.is_empty() {
            return Err(invalid("the stream ended inside a frame"));
        }
        Ok(false)
    }

    /// Reads a frame, and adds its request to `datums`. It is `None` once the piece is used up.
    #[inline(always)]
    fn frame(&mut self, datums: &mut Vec<Datum>) -> Result<Option<Flags>, Status> {
        let flags = if self.partial.is_empty()
            && let Some(len) = self.announced(&self.piece)?
            && let Some(frame) = self.piece[PREFIX..].get(..len)
        {
            let flags = envelope::decode(&self.piece, frame, datums);
            self.piece.advance(PREFIX + len);
            flags
        } else if let Some(whole) = self.assemble()? {
            envelope::decode(&whole, &whole[PREFIX..], datums)
        } else {
            return Ok(None);
        };
        let undecodable = |error| invalid(format!("a frame is {error}"));
        flags.map(Some).map_err(undecodable)
    }

    /// A frame that spans pieces, with its prefix, once it is whole.
    fn assemble(&mut self) -> Result<Option<Bytes>, Status> {
        self.gather(PREFIX);
        let len = self.announced(&self.partial)?;
        let is_whole = len.is_some_and(|len| self.gather(len.saturating_add(PREFIX)));
        Ok(is_whole.then(|| std::mem::take(&mut self.partial).freeze()))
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
        taken == wanted
    }

    /// The length in the prefix at the start of `bytes`, if that is whole.
    #[inline(always)]
    fn announced(&self, bytes: &[u8]) -> Result<Option<usize>, Status> {
        let Some(&[compressed, a, b, c, d]) = bytes.first_chunk() else {
            return Ok(None);
        };
        let len = u32::from_be_bytes([a, b, c, d]) as usize;
        let limit = self.limits.message_size;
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
