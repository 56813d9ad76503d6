//! Picks the messages of the next call.

use tokio::time::Instant;

use super::BatchState;
use crate::Datum;
use crate::delivery::calls::Messages;
use crate::delivery::destination_state::Status;
use crate::delivery::retry::scramble;
use crate::delivery::subset::Subset;

impl<M: Messages> BatchState<'_, M> {
    /// Whether a message may be sent now.
    pub(in crate::delivery) fn has_call(&mut self, now: Instant) -> bool {
        self.queue.wake(now);
        self.is_untouched || self.queue.peek().is_some()
    }

    /// When the next backoff ends.
    pub(in crate::delivery) fn next_due(&self) -> Option<Instant> {
        self.queue.next_due()
    }

    /// The messages of the next call, at most `most` of them.
    pub(in crate::delivery) fn take(&mut self, most: usize, is_probe: bool) -> Subset {
        let (count, mut bytes) = self.options.chunks;
        let mut count = count.min(most).min(self.destination.call_size());
        let (messages, start) = (self.messages, self.range.start);
        let size = |position| messages.datum(start + position).value().len();
        if self.is_untouched
            && self.range.len() <= count
            && (bytes == usize::MAX || (0..self.range.len()).map(size).sum::<usize>() <= bytes)
        {
            self.is_untouched = false;
            return Subset::range(self.range.clone());
        }
        self.track_if_needed();
        if is_probe && count == 1 {
            // At random, so that a run of bad messages at the front cannot get every probe.
            let from = scramble(self.destination.shared.started()) as usize % self.range.len();
            if let Some(position) = self.queue.take_near(from) {
                let is_retry = self.tries[position].failures > 0;
                self.destination.shared.metrics.retried(is_retry.into());
                return Subset::of(&[start + position]);
            }
        }
        let (tries, mut len, mut retried) = (&self.tries, 0, 0);
        self.taken.clear();
        let by_key = self.options.width() > 1;
        self.queue.take(by_key, &mut self.taken, |position| {
            count = count.min(tries[position].largest_call);
            // A message that is too large by itself goes alone, for the handler to judge.
            let fits = len == 0 || (len < count && size(position) <= bytes);
            if fits {
                count = if size(position) <= bytes { count } else { 1 };
                (bytes, len) = (bytes.saturating_sub(size(position)), len + 1);
                retried += usize::from(tries[position].failures > 0);
            }
            fits
        });
        self.destination.shared.metrics.retried(retried);
        self.taken
            .iter_mut()
            .for_each(|position| *position += start);
        Subset::of(&self.taken)
    }

    /// Whether `poison_after` must see the destination store something before it is worth sending
    /// the next message. That is the least-tried one, so no other could show it.
    pub(in crate::delivery) fn needs_check(&self, status: &Status) -> bool {
        let next = self.queue.peek().map(|position| self.tries[position]);
        self.options.retry.poison_after.is_some()
            && next.is_some_and(|tries| {
                // One failure may be chance, which is not worth a duplicate.
                tries.failures >= 2
                    && tries.has_failed_alone
                    && (status.is_open || tries.failed_at >= Some(status.last_stored))
            })
    }

    /// A message for a check at a destination that has never stored one. It is behind another of
    /// its key, and so is written again in its turn.
    pub(in crate::delivery) fn later_message(&self, seed: u64) -> Option<Datum> {
        let behind = (0..self.range.len()).filter(|&position| self.queue.is_behind(position));
        let position = behind.min_by_key(|position| scramble((seed, position)))?;
        Some(self.datum(position).clone())
    }
}
