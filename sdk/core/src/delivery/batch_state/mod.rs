//! What has become of a batch's messages for one destination.
//!
//! `next_call` picks the messages to send, and `record` applies each answer to them.

mod next_call;
mod record;

use std::ops::Range;

use super::answer::{Fault, FaultKind};
use super::calls::Messages;
use super::destination::Destination;
use super::options::Options;
use super::queue::Queue;
use super::tries::Tries;
use crate::{Datum, Outcome, Poison};

/// A message's index is its place in the batch, and its position is its place in `range`.
pub(super) struct BatchState<'a, M: Messages> {
    messages: &'a M,
    range: Range<usize>,
    destination: &'a Destination,
    options: &'a Options,
    /// A message's final outcome, or else its latest failure.
    outcomes: Vec<Option<Outcome>>,
    /// These two stay empty for the usual batch, which is stored by one call.
    queue: Queue,
    tries: Vec<Tries>,
    is_untouched: bool,
    /// Space for the next call's messages.
    taken: Vec<usize>,
}

impl<'a, M: Messages> BatchState<'a, M> {
    pub(super) fn new(messages: &'a M, range: Range<usize>, destination: &'a Destination) -> Self {
        let mut state = Self {
            messages,
            outcomes: Vec::new(),
            range,
            destination,
            options: &destination.shared.options,
            queue: Queue::default(),
            tries: Vec::new(),
            is_untouched: true,
            taken: Vec::new(),
        };
        let handed_back = &destination.shared.handed_back;
        if !handed_back.is_empty() {
            let recall = |index| handed_back.recall(messages.datum(index));
            let tries: Vec<_> = state.range.clone().map(recall).collect();
            if tries.iter().any(|&tries| tries != Tries::NONE) {
                state.track(tries);
            }
        }
        state
    }

    fn datum(&self, position: usize) -> &'a Datum {
        self.messages.datum(self.range.start + position)
    }

    /// Starts to keep a state for each message, unless that has been done.
    fn track_if_needed(&mut self) {
        if self.tries.is_empty() {
            self.track(vec![Tries::NONE; self.range.len()]);
        }
    }

    fn track(&mut self, tries: Vec<Tries>) {
        let is_ordered = self.options.is_ordered;
        let key = |index| is_ordered.then(|| self.messages.order_key(index))?;
        self.queue = Queue::new(self.range.clone().map(key));
        self.tries = tries;
        self.outcomes.resize(self.range.len(), None);
        if std::mem::take(&mut self.is_untouched) {
            (self.queue).put_all_back(self.tries.iter().map(|tries| tries.failures));
        }
    }

    /// The positions of the messages that the engine would have to send again.
    fn unsettled(&self) -> impl Iterator<Item = usize> {
        let is_open = |&at: &usize| self.outcomes[at].as_ref().is_none_or(Outcome::is_failure);
        (0..self.outcomes.len()).filter(is_open)
    }

    /// Why the first message that has failed did so.
    pub(super) fn last_fault(&self) -> Option<Fault> {
        let failure = self.unsettled().find_map(|at| self.outcomes[at].clone())?;
        Some(Fault::new(FaultKind::Failed, failure))
    }

    /// Diverts all that is left, whatever the budget, and says how many that was.
    pub(super) fn divert_rest(&mut self, poison: &Poison) -> usize {
        self.track_if_needed();
        let rest: Vec<_> = self.unsettled().collect();
        for &position in &rest {
            let outcome = (self.options.on_poison).apply(self.datum(position), poison, |_| true);
            self.outcomes[position] = Some(outcome);
        }
        rest.len()
    }

    /// Fails the messages that were never sent, and says how many go back to the engine in all.
    pub(super) fn fail_rest(&mut self, failure: &Outcome) -> usize {
        self.track_if_needed();
        for (position, outcome) in self.outcomes.iter_mut().enumerate() {
            if !self.queue.is_behind(position) {
                outcome.get_or_insert_with(|| failure.clone());
            }
        }
        self.unsettled().count()
    }

    /// The outcomes. A message with none is behind one that failed.
    pub(super) fn finish(mut self) -> Vec<Option<Outcome>> {
        self.remember();
        std::mem::take(&mut self.outcomes)
    }

    /// Keeps what the engine's retry, or the next batch, needs.
    fn remember(&mut self) {
        if self.options.sends_again() {
            self.destination.end_batch();
        }
        if !self.tries.is_empty() {
            for position in self.unsettled().filter(|&at| self.tries[at] != Tries::NONE) {
                let handed_back = &self.destination.shared.handed_back;
                handed_back.remember(self.datum(position), self.tries[position]);
            }
        }
    }
}

/// A batch that is cancelled comes again too.
impl<M: Messages> Drop for BatchState<'_, M> {
    fn drop(&mut self) {
        self.remember();
    }
}
