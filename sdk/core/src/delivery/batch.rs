//! What has become of a batch's messages, from its arrival to its outcomes.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use tokio::time::Instant;

use super::agenda::{Agenda, Wait};
use super::calls::Messages;
use super::options::{Options, Order};
use super::queue::{Fit, Followers, Queue};
use super::report::Call;
use super::retry::scramble;
use super::state::State;
use super::subset::Subset;
use super::tries::{Origin, Remembered, Tries};
use crate::{BoxError, Outcome, Poison};

pub(super) struct Batch<'a> {
    pub(super) messages: &'a dyn Messages,
    pub(super) options: &'a Options,
    pub(super) shares: Vec<Share>,
    pub(super) agenda: Agenda,
    /// The calls under way by their numbers, each with its share's number and its messages.
    pub(super) running: HashMap<u64, (Call, usize, Subset)>,
    /// A message's final outcome, or else its latest failure.
    pub(super) outcomes: Vec<Option<Outcome>>,
    pub(super) origin: Arc<Origin>,
    pub(super) is_retry: bool,
    /// Whether the sinker has stored anything since the batch first came.
    pub(super) is_any_stored: bool,
    /// How many of the sinker's calls had ended when the batch last looked.
    pub(super) calls_ended: u64,
    /// When it last had an answer, or arrived.
    pub(super) answered_at: Instant,
    /// When the first of its calls started that has failed since.
    pub(super) failing_since: Option<Instant>,
}

/// The messages of a batch that go to one destination.
#[derive(Default)]
pub(super) struct Share {
    pub(super) range: Range<usize>,
    pub(super) destination: u64,
    /// It stays empty for the usual share, which is stored by one call.
    pub(super) queue: Queue,
    pub(super) has_called: bool,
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
            let key = |index| order.key(messages, index);
            self.queue = Queue::new(self.range.start, self.range.clone().map(key));
            if !self.has_called {
                self.queue.put_all_back();
            }
        }
    }
}

impl<'a> Batch<'a> {
    pub(super) fn new(
        messages: &'a dyn Messages,
        options: &'a Options,
        state: &mut State,
        now: Instant,
    ) -> Self {
        let partitions = messages.partitions();
        let len = partitions.last().map_or(0, |last| last.range.end);
        let count = if options.is_partitioned {
            partitions.len()
        } else {
            1
        };
        let mut batch = Self {
            messages,
            options,
            shares: Vec::with_capacity(partitions.len()),
            agenda: Agenda::default(),
            running: HashMap::default(),
            outcomes: std::iter::repeat_with(|| None).take(len).collect(),
            origin: Arc::new(Origin {
                came: now,
                stores_before: state.overall.stores,
                partitions: count,
                keys: OnceLock::new(),
                has_stored: false.into(),
            }),
            is_retry: false,
            is_any_stored: false,
            calls_ended: state.overall.calls_ended,
            answered_at: now,
            failing_since: None,
        };
        for (number, partition) in partitions.iter().enumerate() {
            batch.agenda.set(number, Some(Wait::Time(now)));
            batch.shares.push(Share {
                range: partition.range.clone(),
                destination: state.acquire(partition.name.as_deref(), now),
                open: partition.range.len(),
                ..Share::default()
            });
            if !state.handed_back.is_empty() {
                batch.recall(number, state);
            }
        }
        batch
    }

    /// Goes on from where the engine's last try left a share's messages.
    fn recall(&mut self, number: usize, state: &mut State) {
        let share = &mut self.shares[number];
        for index in share.range.clone() {
            if let Some(remembered) = state.handed_back.recall(self.messages.datum(index)) {
                share.track(self.messages, self.options.order);
                share.queue[index].tries = remembered.tries;
                share.has_stored |= remembered.has_stored;
                self.origin = remembered.origin;
                self.is_retry = true;
            }
        }
        share.queue.put_all_back();
    }

    /// Starts a share's next call, and gives its number and its messages. There is none if all
    /// that were due turn out to be behind a fence.
    pub(super) fn start(
        &mut self,
        number: usize,
        state: &mut State,
        now: Instant,
    ) -> Option<(u64, Subset)> {
        self.agenda.set(number, Some(Wait::Time(now)));
        let part = self.pick(number, state, now)?;
        let share = &mut self.shares[number];
        share.has_called = true;
        share.running += 1;
        let call = state.start_call(share.destination, now);
        let started = (call.number, part.clone());
        self.running.insert(call.number, (call, number, part));
        Some(started)
    }

    fn pick(&mut self, number: usize, state: &mut State, now: Instant) -> Option<Subset> {
        let share = &mut self.shares[number];
        let destination = &mut state.partitions[share.destination];
        let (mut most, mut bytes) = self.options.chunks;
        most = most.min(destination.call_size.size);
        // If this probe hangs, its message is diverted although it may have been stored.
        if destination.is_down(self.options, &state.overall, now) {
            most = 1;
        }
        let size = |index| self.messages.datum(index).value().len();
        if share.queue.is_empty()
            && share.range.len() <= most
            && destination.fences.is_empty()
            && !self.options.is_one_per_key
            && (bytes == usize::MAX || share.range.clone().map(size).sum::<usize>() <= bytes)
        {
            return Some(Subset::range(share.range.clone()));
        }

        share.track(self.messages, self.options.order);
        let mut from = 0;
        if destination.breaker.open.is_some() && most == 1 {
            // At random, so that a run of bad messages at the front cannot get every probe.
            let offset = scramble(state.overall.calls_started) as usize % share.range.len();
            from = share.range.start + offset;
        }
        let followers = match self.options.width() {
            _ if self.options.is_one_per_key => Followers::None,
            1 => Followers::InTurn,
            _ => Followers::First,
        };
        let mut len = 0;
        let fit = |index, tries: &Tries| {
            let largest = tries
                .largest_call
                .map_or(most, |largest| most.min(largest as usize));
            // A message that is too large by itself goes alone, for the handler to judge.
            if len > 0 && (len >= largest || size(index) > bytes) {
                return Fit::CallIsFull;
            }
            if !destination.fences.is_empty()
                && let Some(key) = self.messages.order_key(index)
                && let Some(time) = destination.fences.wait(key, tries.late_call, now)
            {
                return Fit::NotBefore(time);
            }
            most = if size(index) > bytes { 1 } else { largest };
            bytes = bytes.saturating_sub(size(index));
            len += 1;
            Fit::Joins
        };
        let taken = share.queue.take(from, followers, fit);
        let retried = taken
            .iter()
            .filter(|&&index| share.queue[index].tries.failures > 0);
        state.metrics.retried(retried.count());
        Subset::of(taken)
    }

    /// Holds back the other messages of a message's key, because its call may still land.
    pub(super) fn fence(
        &mut self,
        number: usize,
        index: usize,
        call: &Call,
        state: &mut State,
        now: Instant,
    ) {
        if self.options.order != Order::None
            && let Some(key) = self.messages.order_key(index)
        {
            let fences = &mut state.partitions[call.destination].fences;
            fences.raise(key, call.number, now + (now - call.started));
            self.shares[number].queue[index].tries.late_call = call.number;
        }
    }

    /// Whether a share's destination has stored a message of the batch. A pool's shares have one
    /// destination between them.
    pub(super) fn has_stored(&self, number: usize) -> bool {
        self.shares[number].has_stored || (self.origin.has_stored() && !self.options.is_partitioned)
    }

    /// The outcome of a share's poison, within the budgets that apply to it.
    pub(super) fn divert(
        &self,
        number: usize,
        index: usize,
        error: &BoxError,
        state: &mut State,
    ) -> Outcome {
        let own = state.partitions[self.shares[number].destination]
            .budget
            .as_mut();
        let own = own.filter(|_| !self.has_stored(number));
        let overall = (!self.origin.has_stored()).then_some(&mut state.budget);
        let datum = self.messages.datum(index);
        self.options
            .on_poison
            .apply(datum, &**error, own.into_iter().chain(overall))
    }

    /// Diverts the rest of a share whose partition is down, as far as the budget allows.
    pub(super) fn divert_share(&mut self, number: usize, state: &mut State, now: Instant) {
        let share = &mut self.shares[number];
        let destination = &mut state.partitions[share.destination];
        // The fault may have been that of one of these messages, so the next one gets a call.
        if let Some(outage) = destination
            .outage
            .as_mut()
            .filter(|outage| !outage.has_diverted)
        {
            outage.has_diverted = true;
            outage.is_owed_a_call = destination.limit.is_quick(outage.took);
        }
        let cause = destination.cause().unwrap_or_default();
        let poison = Poison::new(format!(
            "the partition `{}` has stored nothing for {:?}: {cause}",
            destination.name.as_deref().unwrap_or_default(),
            self.options.divert_after.unwrap_or_default(),
        ));
        let poison = poison.kind("partition_down");
        let mut diverted = 0;
        for index in share.range.clone() {
            let outcome = &mut self.outcomes[index];
            if outcome.as_ref().is_none_or(Outcome::is_failure) {
                let budget = (!self.is_any_stored).then_some(&mut state.budget);
                let datum = self.messages.datum(index);
                let new = self.options.on_poison.apply(datum, &poison, budget);
                diverted += usize::from(!new.is_failure());
                *outcome = Some(new);
            }
        }
        state
            .metrics
            .diverted(destination.name.as_deref(), diverted, cause);
        share.open = 0;
        self.agenda.set(number, None);
        self.answered_at = now;
    }

    /// Fails the messages that were never sent, and are behind no other.
    pub(super) fn fail_share(&mut self, number: usize, text: impl std::fmt::Display) {
        let share = &mut self.shares[number];
        share.track(self.messages, self.options.order);
        let failure = Outcome::failure(text);
        for index in share
            .range
            .clone()
            .filter(|&index| !share.queue[index].is_behind)
        {
            self.outcomes[index].get_or_insert_with(|| failure.clone());
        }
    }

    /// The outcomes. A message with none is behind one that failed.
    pub(super) fn finish(&mut self, state: &mut State) -> Vec<Option<Outcome>> {
        for number in 0..self.shares.len() {
            for (index, error) in std::mem::take(&mut self.shares[number].poison) {
                self.outcomes[index] = Some(self.divert(number, index, &error, state));
            }
        }
        self.close(state);
        std::mem::take(&mut self.outcomes)
    }

    /// Keeps what the engine's retry needs, and lets go of the destinations. A batch that is
    /// cancelled comes again too.
    pub(super) fn close(&mut self, state: &mut State) {
        for (call, number, part) in std::mem::take(&mut self.running).into_values() {
            self.shares[number].track(self.messages, self.options.order);
            for index in part.iter() {
                self.fence(number, index, &call, state, Instant::now());
            }
            state.end_call(&call);
        }
        for share in self.shares.drain(..) {
            state.partitions.release(share.destination);
            if share.queue.is_empty() {
                continue;
            }
            let is_open = |&index: &usize| {
                self.outcomes[index]
                    .as_ref()
                    .is_none_or(Outcome::is_failure)
            };
            for (nth, index) in share.range.clone().filter(is_open).enumerate() {
                let tries = share.queue[index].tries;
                // The first is remembered in any case, for the sake of its origin.
                if nth == 0
                    || tries.failures > 0
                    || tries.late_call > 0
                    || tries.largest_call.is_some()
                {
                    let remembered = Remembered {
                        tries,
                        origin: self.origin.clone(),
                        has_stored: share.has_stored,
                    };
                    state
                        .handed_back
                        .remember(self.messages.datum(index), remembered);
                }
            }
        }
        state.partitions.trim(&mut state.metrics);
    }
}
