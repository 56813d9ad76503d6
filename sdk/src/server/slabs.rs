//! Memory for large batches.
//!
//! The transport allocates its buffers on whichever thread runs it, and the allocator keeps what is
//! freed for that thread alone. Left in those buffers, a batch would cost its size once for each
//! thread. So it is moved here, and the stream's next batch uses the same memory.

use bytes::{Bytes, BytesMut};

const SLAB_LEN: usize = 1 << 20;
/// A batch of usual size stays where it is, because the copy would cost more than it saves.
const FIRST_BYTES: usize = 256 << 10;
/// The most slabs that are kept from one batch to the next.
const KEPT: usize = 16;

#[derive(Default)]
pub(super) struct Slabs {
    free: Vec<BytesMut>,
    /// The last is being filled.
    used: Vec<BytesMut>,
    /// The bytes of this batch so far.
    len: usize,
}

impl Slabs {
    /// The same bytes, in a slab if the batch is large.
    pub(super) fn keep(&mut self, piece: Bytes) -> Bytes {
        self.len = self.len.saturating_add(piece.len());
        // A very large piece would leave most of a slab empty.
        if self.len <= FIRST_BYTES || piece.len() > SLAB_LEN / 2 {
            return piece;
        }
        let mut slab = (self.used.pop_if(|slab| slab.capacity() >= piece.len()))
            .or_else(|| self.free.pop())
            .unwrap_or_else(|| BytesMut::with_capacity(SLAB_LEN));
        slab.extend_from_slice(&piece);
        let kept = slab.split().freeze();
        if self.used.len() == KEPT {
            self.used.pop();
        }
        self.used.push(slab);
        kept
    }

    /// Ends a batch. A slab that it did not need, or that the sinker still refers to, is let go.
    pub(super) fn release(&mut self) {
        self.len = 0;
        self.free = std::mem::take(&mut self.used);
        self.free.retain_mut(|slab| slab.try_reclaim(SLAB_LEN));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(slabs: &mut Slabs, byte: u8, pieces: usize) -> Vec<Bytes> {
        let piece = Bytes::from(vec![byte; 100_000]);
        (0..pieces).map(|_| slabs.keep(piece.clone())).collect()
    }

    #[test]
    fn memory_is_used_again_but_never_while_a_message_refers_to_it() {
        let mut slabs = Slabs::default();
        let held = batch(&mut slabs, 1, 32).pop().unwrap();
        slabs.release();
        assert_eq!(slabs.free.len(), 2);
        let second = batch(&mut slabs, 2, 32);
        assert!(slabs.free.is_empty());
        assert!(held == vec![1; 100_000] && second.concat() == vec![2; 3_200_000]);
    }

    #[test]
    fn a_huge_batch_leaves_a_bounded_amount_and_a_small_one_nothing() {
        let mut slabs = Slabs::default();
        for (pieces, kept) in [(300, KEPT), (2, 0)] {
            batch(&mut slabs, 1, pieces);
            slabs.release();
            assert_eq!(slabs.free.len(), kept);
        }
    }
}
