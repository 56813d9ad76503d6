//! Which of a batch's messages may go next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::{Hash, Hasher};
use std::ops::Range;

use foldhash::{HashMap, HashMapExt};
use tokio::time::Instant;

use super::subset::Subset;
use crate::Datum;
use crate::datum::key_bytes;

/// A message is offered when its key's earlier ones are settled, or go along in the same chunk.
#[derive(Debug)]
pub(super) struct Queue {
    /// The messages that have not been offered yet, among them those that follow another.
    fresh: Range<usize>,
    /// Those whose wait is over, for a backoff or for their key.
    ready: BinaryHeap<Reverse<usize>>,
    backing_off: BinaryHeap<Reverse<(Instant, usize)>>,
    /// One for each message, or none if no message ever waits for another.
    links: Vec<Link>,
    scratch: Vec<usize>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Link {
    /// The next message with the same keys.
    next: Option<usize>,
    follows_another: bool,
}

impl Queue {
    /// Offers the messages in their order, whatever their keys.
    pub(super) fn unlinked(len: usize) -> Self {
        Self {
            fresh: 0..len,
            ready: BinaryHeap::new(),
            backing_off: BinaryHeap::new(),
            links: Vec::new(),
            scratch: Vec::new(),
        }
    }

    pub(super) fn by_key<'a>(datums: impl ExactSizeIterator<Item = &'a Datum>) -> Self {
        let mut queue = Self::unlinked(datums.len());
        queue.links = vec![Link::default(); datums.len()];
        let mut latest = HashMap::new();
        for (index, datum) in datums.enumerate() {
            let keys = datum.encoded_keys();
            if !keys.is_empty()
                && let Some(earlier) = latest.insert(Keys(keys), index)
            {
                queue.links[index].follows_another = true;
                queue.links[earlier].next = Some(index);
            }
        }
        queue
    }

    #[inline]
    pub(super) fn next_of_key(&self, index: usize) -> Option<usize> {
        self.links.get(index)?.next
    }

    /// The earliest message that may go now.
    #[inline]
    pub(super) fn peek(&mut self) -> Option<usize> {
        while (self.links.get(self.fresh.start)).is_some_and(|link| link.follows_another) {
            self.fresh.start += 1;
        }
        let fresh = self.fresh.clone().next();
        match self.ready.peek() {
            Some(&Reverse(ready)) if fresh.is_none_or(|fresh| ready < fresh) => Some(ready),
            _ => fresh,
        }
    }

    /// Removes what [`peek`](Self::peek) gave.
    #[inline]
    fn pop(&mut self, index: usize) {
        match self.ready.peek() == Some(&Reverse(index)) {
            true => drop(self.ready.pop()),
            false => self.fresh.start += 1,
        }
    }

    /// Takes messages for as long as each `fits`. It takes all of one key before the next, so that
    /// chunks share few keys, and can run side by side.
    #[inline]
    pub(super) fn take(&mut self, mut fits: impl FnMut(usize) -> bool) -> Subset {
        self.scratch.clear();
        while let Some(mut index) = self.peek().filter(|&index| fits(index)) {
            self.pop(index);
            self.scratch.push(index);
            while let Some(next) = self.next_of_key(index).filter(|&next| fits(next)) {
                self.scratch.push(next);
                index = next;
            }
        }
        self.scratch.sort_unstable();
        Subset::of(&self.scratch)
    }

    /// Takes the one message, of all that may go now, with the least `rank`.
    pub(super) fn take_least<R: Ord>(&mut self, rank: impl Fn(usize) -> R) -> Subset {
        let mut all = Vec::new();
        while let Some(index) = self.peek() {
            self.pop(index);
            all.push(index);
        }
        let least = all.iter().copied().min_by_key(|&index| rank(index));
        let others = all.into_iter().filter(|&index| Some(index) != least);
        self.ready = others.map(Reverse).collect();
        Subset::of(least.as_slice())
    }

    pub(super) fn offer(&mut self, index: usize) {
        self.ready.push(Reverse(index));
    }

    pub(super) fn offer_at(&mut self, index: usize, time: Instant) {
        self.backing_off.push(Reverse((time, index)));
    }

    /// When the next backoff ends.
    #[inline]
    pub(super) fn next_due(&self) -> Option<Instant> {
        self.backing_off.peek().map(|due| due.0.0)
    }

    pub(super) fn offer_due(&mut self, now: Instant) {
        while let Some(&Reverse((time, index))) = self.backing_off.peek()
            && time <= now
        {
            self.backing_off.pop();
            self.offer(index);
        }
    }
}

/// Equal when [`Datum::ordering_key`] is, without its allocation.
struct Keys<'a>(&'a [u8]);

impl Hash for Keys<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        key_bytes(self.0).for_each(|key| hasher.write(key));
    }
}

impl PartialEq for Keys<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 || key_bytes(self.0).eq(key_bytes(other.0))
    }
}

impl Eq for Keys<'_> {}
