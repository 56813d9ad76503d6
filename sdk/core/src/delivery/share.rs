//! The messages of a batch that go to one destination, and which of them make the next call.

use std::ops::Range;

use tokio::time::Instant;

use super::calls::Messages;
use super::options::Order;
use super::queue::{Fit, Followers, Queue};
use super::state::State;
use super::subset::Subset;
use super::tries::Tries;
use crate::BoxError;
use crate::retry::scramble;

#[derive(Default)]
pub(super) struct Share {
    pub(super) range: Range<usize>,
    pub(super) destination: u64,
    /// It stays empty for the usual share, which is stored by one call.
    pub(super) queue: Queue,
    pub(super) running: usize,
    /// How many messages are not settled. It is 0 once the share has been diverted.
    pub(super) open: usize,
    /// Whether its destination has stored a message of the batch.
    pub(super) has_stored: bool,
    /// The poison that is judged after the calls, when it is known whether any message was stored.
    pub(super) poison: Vec<(usize, BoxError)>,
}

impl Share {
    /// Starts to keep a state for each message, unless that has been done.
    pub(super) fn track(&mut self, messages: &dyn Messages, order: Order) {
        if self.queue.is_empty() {
            let keys = self.range.clone().map(|index| order.key(messages, index));
            self.queue = Queue::new(self.range.start, keys);
            if self.running == 0 {
                self.queue.put_all_back();
            }
        }
    }

    /// When a message can next be sent, or `None` if none is waiting.
    pub(super) fn next_due(&mut self, now: Instant) -> Option<Instant> {
        if self.queue.is_empty() && self.running == 0 {
            return Some(now);
        }
        self.queue.next_due(now)
    }

    /// The messages of the next call. There are none if all that were due are behind a fence.
    pub(super) fn pick(
        &mut self,
        all: &dyn Messages,
        state: &mut State,
        now: Instant,
    ) -> Option<Subset> {
        let options = &state.options;
        let destination = &mut state.partitions[self.destination];
        let (mut most, mut bytes) = options.chunks;
        most = most.min(destination.call_size.size);
        // If this probe hangs, its message is diverted although it may have been stored.
        if destination.is_down(options, &state.overall, now) {
            most = 1;
        }
        let size = |index| all.datum(index).value().len();
        if self.queue.is_empty()
            && self.range.len() <= most
            && destination.fences.is_empty()
            && !options.is_one_per_key
            && (bytes == usize::MAX || self.range.clone().map(size).sum::<usize>() <= bytes)
        {
            return Some(Subset::range(self.range.clone()));
        }

        self.track(all, options.order);
        let mut from = self.range.start;
        if destination.breaker.open.is_some() && most == 1 {
            // At random, so that a run of bad messages at the front cannot get every probe.
            from += scramble(state.overall.calls_started) as usize % self.range.len();
        }
        let followers = match options.width() {
            _ if options.is_one_per_key => Followers::None,
            1 => Followers::InTurn,
            _ => Followers::First,
        };
        let mut len = 0;
        let mut retried = 0;
        let taken = self.queue.take(from, followers, |index, tries: &Tries| {
            let largest = most.min(tries.largest_call.unwrap_or(most));
            // A message that is too large by itself goes alone, for the handler to judge.
            if len > 0 && (len >= largest || size(index) > bytes) {
                return Fit::CallIsFull;
            }
            if !destination.fences.is_empty()
                && let Some(key) = all.order_key(index)
                && let Some(time) = destination.fences.wait(key, tries.late_call, now)
            {
                return Fit::NotBefore(time);
            }
            most = if size(index) > bytes { 1 } else { largest };
            bytes = bytes.saturating_sub(size(index));
            len += 1;
            retried += usize::from(tries.failures > 0);
            Fit::Joins
        });
        state.metrics.retried(retried);
        Subset::of(taken)
    }
}
