//! A batch's bytes, from which its messages can be read again once the sinker has consumed them.

use bytes::Bytes;

use super::envelope::{self, PREFIX};
use crate::Datum;

/// How much of a batch is kept, in bytes. The transport's window lets as much pile up anyway.
const MAX_LEN: usize = 8 << 20;
/// Messages that are larger than this on average are not worth the buffers that they would pin.
const MAX_MESSAGE_LEN: usize = 4 << 10;

/// The first pieces of a batch, as the transport gave them. Keeping them costs nothing per message.
#[derive(Default)]
pub(super) struct Replay {
    pieces: Vec<Bytes>,
    len: usize,
    is_full: bool,
}

impl Replay {
    /// Starts on the next batch, of which `first` may have arrived.
    pub(super) fn restart(&mut self, first: &Bytes) {
        self.pieces.clear();
        (self.len, self.is_full) = (0, false);
        if !first.is_empty() {
            self.add(first, 0);
        }
    }

    /// Keeps the piece that came after so many of the batch's `messages`, if there is room.
    pub(super) fn add(&mut self, piece: &Bytes, messages: usize) {
        self.is_full |= self.len / MAX_MESSAGE_LEN > messages;
        self.len = self.len.saturating_add(piece.len() + size_of::<Bytes>());
        self.is_full |= self.len > MAX_LEN;
        if !self.is_full {
            self.pieces.push(piece.clone());
        }
    }

    /// Whether every piece so far has been kept.
    pub(super) fn is_complete(&self) -> bool {
        !self.is_full
    }

    /// The messages that are whole in what was kept.
    pub(super) fn datums(&self) -> Vec<Datum> {
        let bytes = Bytes::from(self.pieces.concat());
        let (mut rest, mut datums) = (&bytes[..], Vec::new());
        while let Some(([_, len @ ..], body)) = rest.split_first_chunk::<PREFIX>()
            && let Some((frame, after)) = body.split_at_checked(u32::from_be_bytes(*len) as usize)
            && envelope::decode(&bytes, frame, &mut datums).is_ok_and(|flags| !flags.eot)
        {
            rest = after;
        }
        datums
    }
}
