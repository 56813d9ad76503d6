//! Applies a call's answer to its messages.

use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;
use tokio::time::Instant;

use super::agenda::Wait;
use super::batch::Batch;
use super::blame;
use super::options::Order;
use super::queue::Queue;
use super::report::{Call, Report};
use super::state::State;
use crate::error::{budget::Budget, suspicion};
use crate::{BoxError, ErrorClass, OnPoison, Outcome, Poison, ResponseType};

/// A result for each message, or an error that concerns the whole call.
pub(super) type Answer<'r> = Result<&'r mut [Result<Outcome, BoxError>], BoxError>;

impl Batch<'_> {
    pub(super) fn record(&mut self, call: u64, answer: Answer, state: &mut State, now: Instant) {
        let call = &self.running.remove(&call).expect("the call is under way");
        state.end_call(call);
        let mut recording = Recording {
            batch: self,
            state,
            call,
            report: Report::default(),
            now,
            retry_at: None,
        };
        recording.report.len = call.part.len();
        match answer {
            Ok(results) => recording.results(results),
            Err(error) => recording.error(error),
        }
        let report = recording.report;
        let waited = now - call.started.max(self.answered_at);
        state.record(call, &report, waited, now);
        self.shares[call.share].running -= 1;
        self.agenda.set(call.share, Wait::Time, now);
        if report.is_answered {
            self.answered_at = now;
            self.failing_since = None;
        } else if report.throttled < report.len {
            self.failing_since.get_or_insert(call.started);
        }
    }
}

struct Recording<'r, 'a> {
    batch: &'r mut Batch<'a>,
    state: &'r mut State,
    call: &'r Call,
    report: Report,
    now: Instant,
    /// When the messages that failed are sent again: all at once, so that they can share a call.
    retry_at: Option<Instant>,
}

impl Recording<'_, '_> {
    fn results(&mut self, results: &mut [Result<Outcome, BoxError>]) {
        let share = &mut self.batch.shares[self.call.share];
        self.report.stored = results.iter().filter(|result| is_stored(result)).count();
        if self.report.stored > 0 {
            let had_stored = self.batch.origin.has_stored.swap(true, Relaxed);
            let was_stuck = self.batch.is_retry && !had_stored;
            self.state.stored(self.call, was_stuck, self.now);
            self.report.is_answered = true;
            share.has_stored = true;
        }
        let take = |result| std::mem::replace(result, Ok(Outcome::success()));
        let results = self.call.part.iter().zip(results.iter_mut().map(take));
        if self.report.stored == self.report.len && share.queue.is_empty() {
            share.open = 0;
            return results.for_each(|(index, result)| self.batch.outcomes[index] = result.ok());
        }
        share.track(self.batch.messages, self.batch.options.order);
        for (index, result) in results {
            match result {
                Ok(outcome) if outcome.is_failure() => {
                    self.failed(index, ErrorClass::Failed, outcome, None)
                }
                Ok(_) if self.is_ahead(index) => self.send_again_in_turn(index),
                Ok(outcome) => self.settle(index, outcome),
                Err(error) => self.own_error(index, error),
            }
        }
    }

    /// An error for the whole call.
    fn error(&mut self, error: BoxError) {
        let share = &mut self.batch.shares[self.call.share];
        share.track(self.batch.messages, self.batch.options.order);
        let class = ErrorClass::of(&*error);
        let indices = self.call.part.iter();
        if self.report.len == 1 {
            self.own_error(self.call.part.first(), error);
        } else if class.is_refusal() || class == ErrorClass::Split {
            indices.for_each(|index| self.split(index));
        } else {
            let failure = self.report.add(class, &error);
            indices.for_each(|index| self.failed(index, class, failure.clone(), None));
        }
    }

    /// An error that is about one message.
    fn own_error(&mut self, index: usize, error: BoxError) {
        match ErrorClass::of(&*error) {
            class if class.is_refusal() && self.is_ahead(index) => self.send_again_in_turn(index),
            ErrorClass::Skip => self.divert_now(index, &error),
            ErrorClass::Poison => self.divert(index, error),
            ErrorClass::Suspected => self.suspected(index, error),
            ErrorClass::Split if self.report.len > 1 => self.split(index),
            class => {
                let failure = self.report.add(class, &error);
                self.failed(index, class, failure, Some(&error));
            }
        }
    }

    fn queue(&mut self) -> &mut Queue {
        &mut self.batch.shares[self.call.share].queue
    }

    /// Whether an earlier message of its key has failed. An inner sinker keeps its own order.
    fn is_ahead(&mut self, index: usize) -> bool {
        self.queue()[index].is_behind && self.batch.options.order == Order::ByKey
    }

    /// The key's last write must be its last message, whatever became of this one.
    fn send_again_in_turn(&mut self, index: usize) {
        self.count_failure(index, true);
        self.queue().put_back(index, None);
    }

    fn split(&mut self, index: usize) {
        self.report.is_answered = true;
        let len = self.report.len;
        self.queue()[index].tries.halve(len);
        self.queue().put_back(index, None);
    }

    fn settle(&mut self, index: usize, outcome: Outcome) {
        self.report.is_answered = true;
        let share = &mut self.batch.shares[self.call.share];
        share.open -= 1;
        if !outcome.is_failure() {
            share.queue.settle(index);
        }
        self.batch.outcomes[index] = Some(outcome);
    }

    fn suspected(&mut self, index: usize, error: BoxError) {
        let refused_for = self.state.partitions[self.call.destination].refused(self.now);
        // A pool's shares have one destination between them.
        let has_stored = self.batch.shares[self.call.share].has_stored
            || (self.batch.origin.has_stored() && !self.batch.options.is_partitioned);
        let now = self.now;
        if blame::refusal(&mut self.queue()[index].tries, has_stored, refused_for, now) {
            return self.divert(index, error);
        }
        self.report.is_answered = true;
        self.batch.outcomes[index] = Some(suspicion(&*error));
        self.count_failure(index, false);
        self.back_off(index, true, false);
    }

    /// Unless a budget has run out already, poison is judged when the batch's calls are over, and
    /// holds back nothing until then.
    fn divert(&mut self, index: usize, error: BoxError) {
        let own = self.state.partitions[self.call.destination].budget.as_ref();
        let is_spent = self.state.budget.is_spent() || own.is_some_and(Budget::is_spent);
        if is_spent || self.batch.options.on_poison == OnPoison::Retry {
            return self.divert_now(index, &error);
        }
        // `Batch::finish` replaces this outcome.
        self.settle(index, Outcome::fallback());
        self.batch.shares[self.call.share]
            .poison
            .push((index, error));
    }

    fn divert_now(&mut self, index: usize, error: &BoxError) {
        let outcome = self.batch.divert(self.call.share, index, error, self.state);
        if outcome.is_failure() && self.batch.options.on_poison != OnPoison::Retry {
            self.fail(index, outcome, false);
        } else {
            self.settle(index, outcome);
        }
    }

    fn failed(
        &mut self,
        index: usize,
        class: ErrorClass,
        failure: Outcome,
        own: Option<&BoxError>,
    ) {
        if class == ErrorClass::TimedOut {
            self.batch.fence(index, self.call, self.state, self.now);
        }
        let is_throttled = class == ErrorClass::Throttled;
        self.report.throttled += usize::from(is_throttled);
        if is_throttled || !self.keeps_failing(index) {
            return self.fail(index, failure, is_throttled);
        }
        // An error's alternate form may quote the message, and so is only for its dead letter.
        let text = failure.error().unwrap_or_default();
        let detail = own.map(|error| format!("{error:#}"));
        let cause = detail.as_deref().filter(|&detail| !text.contains(detail));
        let reason = format!("it kept failing: {}", cause.unwrap_or(text));
        self.divert(index, Poison::new(reason).kind("keeps_failing").into());
        // The destination has still not answered, so the breaker stays as it is.
        self.report.is_answered = false;
        self.report.failure = Some(failure);
    }

    /// Counts a failure toward `poison_after`, and says whether the message is now poison.
    fn keeps_failing(&mut self, index: usize) -> bool {
        let Some(most) = self.batch.options.retry.poison_after else {
            return false;
        };
        let origin = &self.batch.origin;
        let keys = *origin.keys.get_or_init(|| count_keys(self.batch));
        let minutes = if origin.has_stored() { 1 } else { keys };
        let last_stored = self.state.partitions[self.call.destination].last_stored;
        let calls = (last_stored, self.state.overall.calls_started);
        let tries = &mut self.batch.shares[self.call.share].queue[index].tries;
        self.report.len == 1 && blame::failure(tries, most, minutes, calls, self.now)
    }

    fn fail(&mut self, index: usize, failure: Outcome, is_throttled: bool) {
        self.report.failure.get_or_insert_with(|| failure.clone());
        self.batch.outcomes[index] = Some(failure);
        self.count_failure(index, !is_throttled);
        self.back_off(index, self.report.len == 1 || is_throttled, is_throttled);
    }

    fn count_failure(&mut self, index: usize, may_halve: bool) {
        let len = self.report.len;
        let tries = &mut self.queue()[index].tries;
        tries.failures = tries.failures.saturating_add(1);
        if may_halve && tries.failures > 1 {
            tries.halve(len);
        }
    }

    /// A failure that is the message's `own` makes its backoff longer. After any other, the backoff
    /// follows the destination's failures.
    fn back_off(&mut self, index: usize, is_own: bool, is_throttled: bool) {
        let options = self.batch.options;
        if !options.retries {
            return;
        }
        let queue = &mut self.batch.shares[self.call.share].queue;
        let tries = &mut queue[index].tries;
        tries.backoffs = tries.backoffs.saturating_add(u32::from(is_own));
        let datum = self.batch.messages.datum(index);
        let delay = |failures| options.retry.delay(failures, datum.id());
        let time = self.retry_at.get_or_insert_with(|| {
            let destination = &self.state.partitions[self.call.destination];
            let wait = match destination.limit.latency {
                // The limit slows the sink down. A long wait would only hold up the batch's end.
                Some(latency) if is_throttled && tries.backoffs == 1 => delay(1).min(latency / 4),
                _ if is_own => delay(tries.backoffs),
                _ => delay(destination.breaker.failures.saturating_add(1)),
            };
            self.now + wait
        });
        queue.put_back(index, Some(*time));
    }
}

fn is_stored(result: &Result<Outcome, BoxError>) -> bool {
    use ResponseType::{OnSuccess, Serve, Success};
    let response_type = result.as_ref().map(Outcome::response_type);
    matches!(response_type, Ok(Success | OnSuccess | Serve))
}

/// How many of a batch's messages are behind no other.
fn count_keys(batch: &Batch<'_>) -> usize {
    let mut seen = HashSet::default();
    let mut count = 0;
    for (number, share) in batch.shares.iter().enumerate() {
        for index in share.range.clone() {
            let key = batch.options.order.key(batch.messages, index);
            count += usize::from(key.is_none_or(|key| seen.insert((number, key))));
        }
    }
    count
}
