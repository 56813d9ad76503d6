//! Which messages may be sent next. Of each key, that is only the first that is not settled.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use foldhash::{HashMap, HashMapExt};
use tokio::time::Instant;

/// A message's failures and its position, so that the least-tried message comes first.
type Rank = (u32, usize);

/// It knows messages by their position in the partition.
#[derive(Debug, Default)]
pub(super) struct Queue {
    links: Vec<Link>,
    ready: BTreeSet<Rank>,
    delayed: BinaryHeap<Reverse<(Instant, Rank)>>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Link {
    /// The next message with the same key.
    next: Option<usize>,
    /// Whether an earlier message with the same key is not settled yet.
    is_behind: bool,
    is_in_call: bool,
}

impl Queue {
    /// Starts with all the messages in a call. [`put_back`](Self::put_back) takes each out of it.
    pub(super) fn new(keys: impl ExactSizeIterator<Item = Option<u64>>) -> Self {
        let (mut links, mut latest) = (Vec::<Link>::with_capacity(keys.len()), HashMap::new());
        for (position, key) in keys.enumerate() {
            let previous = key.and_then(|key| latest.insert(key, position));
            if let Some(previous) = previous {
                links[previous].next = Some(position);
            }
            links.push(Link {
                next: None,
                is_behind: previous.is_some(),
                is_in_call: true,
            });
        }
        Self {
            links,
            ..Self::default()
        }
    }

    /// Takes every message out of the first call, which was never made.
    pub(super) fn put_all_back(&mut self, failures: impl Iterator<Item = u32>) {
        (self.links.iter_mut()).for_each(|link| link.is_in_call = false);
        // Collecting is much quicker than inserting one by one.
        let ranks = failures.zip(0..);
        self.ready = ranks.filter(|rank| !self.is_behind(rank.1)).collect();
    }

    #[inline]
    pub(super) fn is_behind(&self, position: usize) -> bool {
        self.links.get(position).is_some_and(|link| link.is_behind)
    }

    /// The message that the next call starts with.
    pub(super) fn peek(&self) -> Option<usize> {
        self.ready.first().map(|rank| rank.1)
    }

    /// When the next backoff ends.
    pub(super) fn next_due(&self) -> Option<Instant> {
        self.delayed.peek().map(|entry| entry.0.0)
    }

    /// Makes the messages ready whose backoff is over.
    pub(super) fn wake(&mut self, now: Instant) {
        while self.next_due().is_some_and(|due| due <= now) {
            self.ready.extend(self.delayed.pop().map(|entry| entry.0.1));
        }
    }

    /// Takes one of the least-tried messages: the next at or after `position`, if there is one.
    pub(super) fn take_near(&mut self, position: usize) -> Option<usize> {
        let &(least, _) = self.ready.first()?;
        let &rank = (self.ready.range((least, position)..=(least, usize::MAX))).next()?;
        self.ready.remove(&rank);
        self.links[rank.1].is_in_call = true;
        Some(rank.1)
    }

    /// Takes messages for a call for as long as they `fit`, and adds them to `call`.
    ///
    /// `by_key` takes all that it can of one key before the next, which leaves the other keys to
    /// the calls that run beside this one. Otherwise the call follows the batch's order.
    pub(super) fn take(
        &mut self,
        by_key: bool,
        call: &mut Vec<usize>,
        mut fits: impl FnMut(usize) -> bool,
    ) {
        // The messages that may join because the one before them has.
        let mut followers = BinaryHeap::<Reverse<usize>>::new();
        loop {
            let follower = followers.peek().map(|&Reverse(position)| position);
            let next = match (follower, self.peek()) {
                (Some(follower), Some(first)) if !by_key => Some(follower.min(first)),
                (follower, first) => follower.or(first),
            };
            let Some(position) = next.filter(|&position| fits(position)) else {
                return call.sort_unstable();
            };
            if next == follower {
                followers.pop();
            } else {
                self.ready.pop_first();
            }
            call.push(position);
            self.links[position].is_in_call = true;
            followers.extend(self.links[position].next.map(Reverse));
        }
    }

    /// Takes a message out of its call, to be sent again at `time` or at once.
    pub(super) fn put_back(&mut self, position: usize, failures: u32, time: Option<Instant>) {
        self.links[position].is_in_call = false;
        match time {
            _ if self.is_behind(position) => {}
            Some(time) => self.delayed.push(Reverse((time, (failures, position)))),
            None => _ = self.ready.insert((failures, position)),
        }
    }

    /// Lets the next message with the same key go.
    #[inline]
    pub(super) fn settle(&mut self, position: usize, failures: impl Fn(usize) -> u32) {
        if let Some(next) = self.links.get(position).and_then(|link| link.next) {
            self.links[next].is_behind = false;
            if !self.links[next].is_in_call {
                self.ready.insert((failures(next), next));
            }
        }
    }
}
