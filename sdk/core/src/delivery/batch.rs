//! What has become of a batch's messages, from its arrival to its outcomes.

use std::sync::Arc;

use foldhash::HashMap;
use tokio::time::Instant;

use super::agenda::{Agenda, Wait};
use super::calls::Messages;
use super::options::{Options, Order};
use super::report::Call;
use super::share::Share;
use super::state::State;
use super::subset::Subset;
use super::tries::{Origin, Tries};
use crate::{BoxError, Outcome, Poison};

/// Methods name a share by its number, and a message by its index.
pub(super) struct Batch<'a> {
    pub(super) messages: &'a dyn Messages,
    pub(super) options: &'a Options,
    pub(super) shares: Vec<Share>,
    pub(super) agenda: Agenda,
    /// The calls under way, by their numbers.
    pub(super) running: HashMap<u64, Call>,
    /// A message's final outcome, or else its latest failure. One that is behind another has none.
    pub(super) outcomes: Vec<Option<Outcome>>,
    pub(super) origin: Arc<Origin>,
    pub(super) is_retry: bool,
    /// Whether the sinker has stored anything since the batch first came.
    pub(super) is_any_stored: bool,
    /// How many of the sinker's calls had ended when the batch last looked.
    pub(super) calls_ended: u64,
    /// When it last had an answer, or arrived.
    pub(super) answered_at: Instant,
    /// When the first of its calls started that has failed since, other than by throttling.
    pub(super) failing_since: Option<Instant>,
}

impl<'a> Batch<'a> {
    pub(super) fn new(messages: &'a dyn Messages, options: &'a Options, state: &mut State) -> Self {
        let now = Instant::now();
        let partitions = messages.partitions();
        let len = partitions.last().map_or(0, |last| last.range.end);
        let named = partitions.iter().filter(|one| one.name.is_some()).count();
        let mut batch = Self {
            messages,
            options,
            shares: Vec::with_capacity(partitions.len()),
            agenda: Agenda::default(),
            running: HashMap::default(),
            outcomes: std::iter::repeat_with(|| None).take(len).collect(),
            origin: Origin::new(now, state.overall.stores, named.max(1)),
            is_retry: false,
            is_any_stored: false,
            calls_ended: state.overall.calls_ended,
            answered_at: now,
            failing_since: None,
        };
        for partition in partitions {
            let mut share = Share {
                range: partition.range.clone(),
                destination: state.acquire(partition.name.as_deref(), now),
                open: partition.range.len(),
                ..Share::default()
            };
            if !state.handed_back.is_empty() {
                batch.recall(&mut share, state);
            }
            batch.agenda.set(batch.shares.len(), Wait::Time, now);
            batch.shares.push(share);
        }
        batch
    }

    /// Goes on from where the engine's last try left a share's messages.
    fn recall(&mut self, share: &mut Share, state: &mut State) {
        for index in share.range.clone() {
            if let Some((tries, origin)) = state.handed_back.recall(self.messages.datum(index)) {
                share.track(self.messages, self.options.order);
                share.queue[index].tries = tries;
                share.has_stored |= tries.has_share_stored;
                self.origin = origin;
                self.is_retry = true;
            }
        }
        share.queue.put_all_back();
    }

    /// Starts a share's next call, if it has one, and gives its number and its messages.
    pub(super) fn start(
        &mut self,
        share: usize,
        state: &mut State,
        now: Instant,
    ) -> Option<(u64, Subset)> {
        self.agenda.set(share, Wait::Time, now);
        let part = self.shares[share].pick(self.messages, state, now)?;
        self.shares[share].running += 1;
        let call = state.start_call(self.shares[share].destination, share, part.clone(), now);
        let number = call.number;
        self.running.insert(number, call);
        Some((number, part))
    }

    /// Holds back the other messages of a message's key, because its call may still land.
    pub(super) fn fence(&mut self, index: usize, call: &Call, state: &mut State, now: Instant) {
        if self.options.order != Order::None
            && let Some(key) = self.messages.order_key(index)
        {
            let fences = &mut state.partitions[call.destination].fences;
            fences.raise(key, call.number, now + (now - call.started));
            self.shares[call.share].queue[index].tries.late_call = call.number;
        }
    }

    /// The outcome of a share's poison, within the budgets that apply to it.
    pub(super) fn divert(
        &self,
        share: usize,
        index: usize,
        error: &BoxError,
        state: &mut State,
    ) -> Outcome {
        let share = &self.shares[share];
        let own = state.partitions[share.destination].budget.as_mut();
        let own = own.filter(|_| !share.has_stored);
        let overall = (!self.origin.has_stored()).then_some(&mut state.budget);
        let budgets = own.into_iter().chain(overall);
        let datum = self.messages.datum(index);
        self.options.on_poison.apply(datum, &**error, budgets)
    }

    /// Diverts the rest of a share whose partition is down, as far as the budget allows.
    pub(super) fn divert_share(&mut self, number: usize, state: &mut State, now: Instant) {
        let share = &mut self.shares[number];
        let destination = &mut state.partitions[share.destination];
        destination.diverted(&mut state.overall, now);
        let name = destination.name.as_deref().unwrap_or_default();
        let time = self.options.divert_after.unwrap_or_default();
        let cause = destination.cause();
        let reason = format!("the partition `{name}` has stored nothing for {time:?}: {cause}");
        let poison = Poison::new(reason).kind("partition_down");
        for index in share.range.clone() {
            if is_open(&self.outcomes[index]) {
                let budget = (!self.is_any_stored).then_some(&mut state.budget);
                let datum = self.messages.datum(index);
                self.outcomes[index] = Some(self.options.on_poison.apply(datum, &poison, budget));
            }
        }
        state.metrics.diverted(name, share.open, cause);
        share.open = 0;
        self.answered_at = now;
    }

    /// Fails the messages that were never sent, and are behind no other.
    pub(super) fn fail_share(&mut self, number: usize, failure: &Outcome) {
        let share = &mut self.shares[number];
        share.track(self.messages, self.options.order);
        for index in share.range.clone() {
            if !share.queue[index].is_behind {
                self.outcomes[index].get_or_insert_with(|| failure.clone());
            }
        }
    }

    /// Judges the poison, and gives the outcomes.
    pub(super) fn finish(&mut self, state: &mut State) -> Vec<Option<Outcome>> {
        for share in 0..self.shares.len() {
            for (index, error) in std::mem::take(&mut self.shares[share].poison) {
                self.outcomes[index] = Some(self.divert(share, index, &error, state));
            }
        }
        self.close(state);
        std::mem::take(&mut self.outcomes)
    }

    /// Keeps what the engine's retry needs, and lets go of the destinations. A batch that is
    /// cancelled comes again too.
    pub(super) fn close(&mut self, state: &mut State) {
        for call in std::mem::take(&mut self.running).into_values() {
            self.shares[call.share].track(self.messages, self.options.order);
            for index in call.part.iter() {
                self.fence(index, &call, state, Instant::now());
            }
            state.end_call(&call);
        }
        for share in self.shares.drain(..) {
            state.partitions.release(share.destination);
            if share.queue.is_empty() {
                continue;
            }
            let open = share.range.filter(|&index| is_open(&self.outcomes[index]));
            for (nth, index) in open.enumerate() {
                let mut tries = share.queue[index].tries;
                // The first is remembered in any case, for the sake of its origin.
                if nth == 0 || tries != Tries::default() {
                    tries.has_share_stored = share.has_stored;
                    let datum = self.messages.datum(index);
                    state.handed_back.remember(datum, tries, &self.origin);
                }
            }
        }
        state.partitions.trim(&mut state.metrics);
    }
}

fn is_open(outcome: &Option<Outcome>) -> bool {
    outcome.as_ref().is_none_or(Outcome::is_failure)
}
