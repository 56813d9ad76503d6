//! What has become of a batch's messages for one destination, and what each answer changes in that.

use std::error::Error;
use std::ops::Range;

use tokio::time::Instant;

use super::answer::{Answer, Fault, FaultKind, Report, is_stored};
use super::calls::Messages;
use super::destination::{Destination, Permit};
use super::destination_state::Status;
use super::options::Options;
use super::queue::Queue;
use super::retry::scramble;
use super::subset::Subset;
use super::tries::Tries;
use crate::error::is_refusal;
use crate::error::panic::Panic;
use crate::{BoxError, Datum, Outcome, Poison};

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

/// An answer that is being recorded.
struct Recording {
    report: Report,
    now: Instant,
    /// When the messages that failed are sent again: all at once, so that they can share a call.
    retry_at: Option<Instant>,
    /// The position of the last message that was stored and settled.
    last_stored: Option<usize>,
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
        let key = |index| {
            (self
                .options
                .is_ordered
                .then(|| self.messages.order_key(index)))?
        };
        self.queue = Queue::new(self.range.clone().map(key));
        self.tries = tries;
        self.outcomes.resize(self.range.len(), None);
        if std::mem::take(&mut self.is_untouched) {
            (self.queue).put_all_back(self.tries.iter().map(|tries| tries.failures));
        }
    }

    /// Whether a message may be sent now.
    pub(super) fn has_call(&mut self, now: Instant) -> bool {
        self.queue.wake(now);
        self.is_untouched || self.queue.peek().is_some()
    }

    /// When the next backoff ends.
    pub(super) fn next_due(&self) -> Option<Instant> {
        self.queue.next_due()
    }

    /// The messages of the next call, at most `most` of them.
    pub(super) fn take(&mut self, most: usize, is_probe: bool) -> Subset {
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
    pub(super) fn needs_check(&self, status: &Status) -> bool {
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
    pub(super) fn later_message(&self, seed: u64) -> Option<Datum> {
        let behind = (0..self.range.len()).filter(|&position| self.queue.is_behind(position));
        let position = behind.min_by_key(|position| scramble((seed, position)))?;
        Some(self.datum(position).clone())
    }

    /// Applies an answer to its messages, and says what it showed of the destination.
    pub(super) fn record<R>(
        &mut self,
        part: &Subset,
        permit: &Permit<'_>,
        answer: Answer<R>,
        now: Instant,
    ) -> Report
    where
        R: AsRef<[Result<Outcome, BoxError>]> + IntoIterator<Item = Result<Outcome, BoxError>>,
    {
        let (start, len) = (self.range.start, part.len());
        let positions = part.iter().map(|index| index - start);
        let mut call = Recording {
            report: Report::of(len),
            now,
            retry_at: None,
            last_stored: None,
        };
        let results = answer.as_ref().map_or(&[][..], AsRef::as_ref);
        call.report.stored = results.iter().filter(|result| is_stored(result)).count();
        if call.report.stored > 0 {
            permit.stored();
            self.destination.refill_budget();
        }
        if call.report.stored < len {
            self.track_if_needed();
        }
        match answer {
            Ok(results) if self.tries.is_empty() => {
                self.outcomes = results.into_iter().map(Result::ok).collect();
                (call.report.is_answered, call.last_stored) = (true, Some(len - 1));
            }
            Ok(results) => {
                for (position, result) in positions.zip(results) {
                    self.record_one(&mut call, position, result);
                }
            }
            Err(error) if len > 1 && (is_refusal(&*error) || error.is::<Panic>()) => {
                call.report.is_answered = true;
                for position in positions {
                    self.tries[position].halve(len);
                    (self.queue).put_back(position, self.tries[position].failures, None);
                }
            }
            Err(error) if is_refusal(&*error) => {
                self.record_one(&mut call, part.first() - start, Err(error));
            }
            Err(error) => {
                let fault = Fault::of(&*error);
                positions.for_each(|position| self.fail(&mut call, position, &fault));
            }
        }
        if let Some(position) = call.last_stored.filter(|_| self.options.sends_again()) {
            self.destination.set_last_message(self.datum(position));
        }
        call.report
    }

    fn record_one(&mut self, call: &mut Recording, at: usize, result: Result<Outcome, BoxError>) {
        let was_stored = is_stored(&result);
        match result {
            Ok(failure) if failure.is_failure() => {
                self.fail(call, at, &Fault::new(FaultKind::Failed, failure));
            }
            Err(error) if !is_refusal(&*error) => self.fail(call, at, &Fault::of(&*error)),
            // An earlier message of its key failed, so it must be written again after that one.
            _ if self.queue.is_behind(at) => {
                call.report.is_answered |= was_stored;
                self.count_failure(at, call.report.len, true);
                self.queue.put_back(at, 0, None);
            }
            Ok(outcome) => {
                call.report.is_answered = true;
                if was_stored {
                    call.last_stored = Some(at);
                }
                self.settle(at, outcome);
            }
            Err(error) => match self.divert(at, &*error) {
                Ok(()) => call.report.is_answered = true,
                Err(fault) => self.fail(call, at, &fault),
            },
        }
    }

    /// Settles a message that no retry will store, if the budget allows.
    fn divert(&mut self, position: usize, error: &(dyn Error + 'static)) -> Result<(), Fault> {
        let mut is_allowed = true;
        let outcome = (self.options.on_poison).apply(self.datum(position), error, |kind| {
            is_allowed = self.destination.may_divert(kind);
            is_allowed
        });
        if !is_allowed {
            return Err(Fault::new(FaultKind::OverBudget, outcome));
        }
        self.settle(position, outcome);
        Ok(())
    }

    fn count_failure(&mut self, position: usize, call_len: usize, may_halve: bool) {
        let tries = &mut self.tries[position];
        tries.failures = tries.failures.saturating_add(1);
        if may_halve && tries.failures > 1 {
            tries.halve(call_len);
        }
    }

    #[cold]
    fn fail(&mut self, call: &mut Recording, position: usize, fault: &Fault) {
        call.report.add(fault);
        let is_alone = call.report.len == 1;
        let is_throttled = matches!(fault.kind, FaultKind::Throttled { .. });
        self.count_failure(position, call.report.len, !is_throttled);
        self.outcomes[position] = Some(fault.failure.clone());
        if matches!(fault.kind, FaultKind::Failed | FaultKind::TimedOut)
            && self.is_poison_by_now(position, call)
        {
            let (times, detail) = (self.tries[position].counted, fault.detail());
            let reason = format!("it failed {times} times while others succeeded: {detail}");
            if (self.divert(position, &Poison::new(reason).kind("keeps_failing"))).is_ok() {
                return;
            }
        }
        if !self.options.retries {
            return;
        }
        let tries = &mut self.tries[position];
        tries.backoffs = (tries.backoffs).saturating_add(u32::from(is_alone || is_throttled));
        let (tries, datum) = (*tries, self.datum(position));
        let time = *call.retry_at.get_or_insert_with(|| {
            let delay = |failures| self.options.retry.delay(failures, datum.id());
            call.now
                + match (is_throttled, self.destination.latency()) {
                    // The limit slows the sink down. A long wait would only hold up the batch's end.
                    (true, Some(latency)) if tries.backoffs == 1 => delay(1).min(latency / 4),
                    _ if is_alone || is_throttled => delay(tries.backoffs),
                    _ => delay(self.destination.failures().saturating_add(1)),
                }
        });
        self.queue.put_back(position, tries.failures, Some(time));
    }

    /// Counts a failure toward `poison_after`, if the message was alone in its call and the
    /// destination has stored something since the message last failed.
    fn is_poison_by_now(&mut self, position: usize, call: &Recording) -> bool {
        let Some(most) = self.options.retry.poison_after else {
            return false;
        };
        let (is_alone, now) = (call.report.len == 1, call.now);
        let tries = &mut self.tries[position];
        let previous = tries.failed_at.replace(self.destination.shared.started());
        let counts = is_alone
            && previous.is_some_and(|previous| self.destination.status(now).last_stored > previous);
        tries.has_failed_alone |= is_alone || call.report.stored > 0;
        tries.counted = tries.counted.saturating_add(u32::from(counts));
        counts && tries.counted >= most
    }

    fn settle(&mut self, position: usize, outcome: Outcome) {
        if !outcome.is_failure() {
            (self.queue).settle(position, |next| self.tries[next].failures);
        }
        self.outcomes[position] = Some(outcome);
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
