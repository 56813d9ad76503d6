//! Which of one destination's messages may be sent next. Of each key, that is only the first that
//! is not settled.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::ops::{Index, IndexMut};

use foldhash::{HashMap, HashMapExt};
use tokio::time::Instant;

use super::tries::Tries;

/// It knows messages by their index in the batch.
#[derive(Default)]
pub(super) struct Queue {
    start: usize,
    entries: Vec<Entry>,
    /// By failures and then by index, so that the least-tried message comes first.
    ready: BTreeSet<(u32, usize)>,
    delayed: BinaryHeap<Reverse<(Instant, usize)>>,
}

#[derive(Default)]
pub(super) struct Entry {
    pub(super) tries: Tries,
    /// Whether an earlier message with the same key is not settled yet.
    pub(super) is_behind: bool,
    is_in_call: bool,
    is_settled: bool,
    /// The next message with the same key.
    next: Option<usize>,
}

/// Whether a message may join a call.
pub(super) enum Fit {
    Joins,
    CallIsFull,
    NotBefore(Instant),
}

impl Queue {
    /// Starts with all the messages in a call. [`put_back`](Self::put_back) takes each out of it.
    pub(super) fn new(start: usize, keys: impl ExactSizeIterator<Item = Option<u64>>) -> Self {
        let mut entries = Vec::<Entry>::with_capacity(keys.len());
        let mut latest = HashMap::with_capacity(keys.len());
        for (position, key) in keys.enumerate() {
            let previous = key.and_then(|key| latest.insert(key, position));
            if let Some(previous) = previous {
                entries[previous].next = Some(start + position);
            }
            entries.push(Entry {
                is_behind: previous.is_some(),
                is_in_call: true,
                ..Entry::default()
            });
        }
        Self {
            start,
            entries,
            ..Self::default()
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Takes every message out of the first call, which was never made.
    pub(super) fn put_all_back(&mut self) {
        let mut ready = Vec::new();
        for (entry, index) in self.entries.iter_mut().zip(self.start..) {
            entry.is_in_call = false;
            ready.extend((!entry.is_behind).then_some((entry.tries.failures, index)));
        }
        // Collecting is much quicker than inserting one by one.
        self.ready = ready.into_iter().collect();
    }

    /// When a message can next be sent, or `None` if none is waiting.
    pub(super) fn next_due(&mut self, now: Instant) -> Option<Instant> {
        while let Some(&Reverse((due, index))) = self.delayed.peek() {
            if due > now {
                return Some(if self.ready.is_empty() { due } else { now });
            }
            self.delayed.pop();
            self.ready.insert((self[index].tries.failures, index));
        }
        (!self.ready.is_empty()).then_some(now)
    }

    /// Takes messages for a call for as long as they `fit`, in the order of `ready` but starting at
    /// the index `from`. `followers` says which of a key's later messages may join its first.
    pub(super) fn take(
        &mut self,
        from: usize,
        followers: Followers,
        mut fit: impl FnMut(usize, &Tries) -> Fit,
    ) -> Vec<usize> {
        let mut call = Vec::new();
        let mut following = BinaryHeap::<Reverse<usize>>::new();
        loop {
            let first = self.first_ready(from);
            let follower = following.peek().map(|&Reverse(index)| index);
            let rival = first.filter(|_| followers == Followers::InTurn || follower.is_none());
            let Some(index) = follower.into_iter().chain(rival).min() else {
                break;
            };
            let fit = fit(index, &self[index].tries);
            if matches!(fit, Fit::CallIsFull) {
                break;
            }
            if Some(index) == follower {
                following.pop();
            } else {
                self.ready.remove(&(self[index].tries.failures, index));
            }
            if let Fit::NotBefore(time) = fit {
                self.put_back(index, Some(time));
                continue;
            }
            call.push(index);
            self[index].is_in_call = true;
            if followers != Followers::None {
                following.extend(self.next_unsettled(index).map(Reverse));
            }
        }
        call.sort_unstable();
        call
    }

    /// Takes a message out of its call, to be sent again at `time` or at once.
    pub(super) fn put_back(&mut self, index: usize, time: Option<Instant>) {
        self[index].is_in_call = false;
        match time {
            _ if self[index].is_behind => {}
            Some(time) => self.delayed.push(Reverse((time, index))),
            None => _ = self.ready.insert((self[index].tries.failures, index)),
        }
    }

    /// Lets the next message with the same key go, unless this one is behind another.
    pub(super) fn settle(&mut self, index: usize) {
        self[index].is_settled = true;
        if !self[index].is_behind
            && let Some(next) = self.next_unsettled(index)
        {
            self[next].is_behind = false;
            if !self[next].is_in_call {
                self.put_back(next, None);
            }
        }
    }

    fn first_ready(&self, from: usize) -> Option<usize> {
        let &(least, first) = self.ready.first()?;
        if first >= from {
            return Some(first);
        }
        let later = self.ready.range((least, from)..=(least, usize::MAX)).next();
        Some(later.map_or(first, |&(_, index)| index))
    }

    fn next_unsettled(&mut self, index: usize) -> Option<usize> {
        while let Some(next) = self[index].next.filter(|&next| self[next].is_settled) {
            self[index].next = self[next].next;
        }
        self[index].next
    }
}

/// How a key's later messages join a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Followers {
    None,
    /// The call follows the batch's order.
    InTurn,
    /// The call takes all that it can of one key, which leaves the others to the calls beside it.
    First,
}

impl Index<usize> for Queue {
    type Output = Entry;

    fn index(&self, index: usize) -> &Entry {
        &self.entries[index - self.start]
    }
}

impl IndexMut<usize> for Queue {
    fn index_mut(&mut self, index: usize) -> &mut Entry {
        &mut self.entries[index - self.start]
    }
}
