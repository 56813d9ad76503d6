//! Applies a call's answer to its messages.

use std::error::Error;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;
use tokio::time::Instant;

use super::agenda::Wait;
use super::batch::Batch;
use super::blame;
use super::options::Order;
use super::queue::Entry;
use super::report::{Call, Fault, Report};
use super::state::State;
use super::subset::Subset;
use crate::error::{budget::Budget, describe, suspicion};
use crate::{BoxError, ErrorClass, OnPoison, Outcome, Poison, ResponseType};

/// A result for each message, or an error that concerns the whole call.
pub(super) type Answer<'r> = Result<&'r mut [Result<Outcome, BoxError>], BoxError>;

pub(super) fn record(
    batch: &mut Batch<'_>,
    call: u64,
    answer: Answer<'_>,
    state: &mut State,
    now: Instant,
) {
    let (call, share, part) = batch.running.remove(&call).expect("the call is under way");
    state.end_call(&call);
    batch.shares[share].running -= 1;
    batch.agenda.set(share, Some(Wait::Time(now)));
    let report = Report {
        len: part.len(),
        ..Report::default()
    };
    let mut recording = Recording {
        batch,
        state,
        call: &call,
        share,
        report,
        now,
        retry_at: None,
    };
    match answer {
        Ok(results) => recording.results(&part, results),
        Err(error) => recording.error(&part, error),
    }

    let report = recording.report;
    state.record(
        &call,
        &report,
        now - call.started.max(batch.answered_at),
        now,
    );
    if report.is_answered {
        batch.answered_at = now;
        batch.failing_since = None;
    } else if report.throttled < report.len
        || state.partitions[call.destination].breaker.is_outage()
    {
        batch.failing_since.get_or_insert(call.started);
    }
}

struct Recording<'r, 'a> {
    batch: &'r mut Batch<'a>,
    state: &'r mut State,
    call: &'r Call,
    share: usize,
    report: Report,
    now: Instant,
    /// When the messages that failed are sent again: all at once, so that they can share a call.
    retry_at: Option<Instant>,
}

impl Recording<'_, '_> {
    fn results(&mut self, part: &Subset, results: &mut [Result<Outcome, BoxError>]) {
        self.report.stored = results.iter().filter(|result| is_stored(result)).count();
        if self.report.stored > 0 {
            let was_stuck = self.batch.is_retry && !self.batch.origin.has_stored();
            self.state.stored(self.call, was_stuck, self.now);
            self.report.is_answered = true;
            self.batch.origin.has_stored.store(true, Relaxed);
            self.batch.shares[self.share].has_stored = true;
        }
        let results = results
            .iter_mut()
            .map(|result| std::mem::replace(result, Ok(Outcome::success())));
        let share = &mut self.batch.shares[self.share];
        if self.report.stored == part.len() && share.queue.is_empty() {
            share.open = 0;
            let outcomes = &mut self.batch.outcomes[share.range.clone()];
            outcomes
                .iter_mut()
                .zip(results)
                .for_each(|(outcome, result)| *outcome = result.ok());
            return;
        }
        share.track(self.batch.messages, self.batch.options.order);
        for (index, result) in part.iter().zip(results) {
            match result {
                Ok(failure) if failure.is_failure() => {
                    let class = ErrorClass::Failed;
                    self.failed(index, &Fault { class, failure }, None);
                }
                Ok(_) if self.is_ahead_of_its_turn(index) => self.send_again_in_turn(index),
                Ok(outcome) => self.settle(index, outcome),
                Err(error) => self.own_error(index, error),
            }
        }
    }

    /// An error for the whole call.
    fn error(&mut self, part: &Subset, error: BoxError) {
        let share = &mut self.batch.shares[self.share];
        share.track(self.batch.messages, self.batch.options.order);
        let class = ErrorClass::of(&*error);
        if part.len() == 1 {
            self.own_error(part.first(), error);
        } else if class.is_refusal() || class == ErrorClass::Split {
            part.iter().for_each(|index| self.split(index));
        } else {
            let fault = self.report.fault(class, &*error);
            part.iter()
                .for_each(|index| self.failed(index, &fault, None));
        }
    }

    /// An error that is about one message.
    fn own_error(&mut self, index: usize, error: BoxError) {
        match ErrorClass::of(&*error) {
            class if class.is_refusal() && self.is_ahead_of_its_turn(index) => {
                self.send_again_in_turn(index)
            }
            ErrorClass::Skip => self.divert_now(index, &error),
            ErrorClass::Poison => self.divert(index, error),
            ErrorClass::Suspected => self.suspected(index, error),
            ErrorClass::Split if self.report.len > 1 => self.split(index),
            class => {
                let fault = self.report.fault(class, &*error);
                self.failed(index, &fault, Some(&*error));
            }
        }
    }

    fn entry(&mut self, index: usize) -> &mut Entry {
        &mut self.batch.shares[self.share].queue[index]
    }

    /// Whether an earlier message of its key has failed. An inner sinker keeps its own order.
    fn is_ahead_of_its_turn(&mut self, index: usize) -> bool {
        self.entry(index).is_behind && self.batch.options.order == Order::ByKey
    }

    /// The key's last write must be its last message, whatever became of this one.
    fn send_again_in_turn(&mut self, index: usize) {
        self.count_failure(index, true);
        self.batch.shares[self.share].queue.put_back(index, None);
    }

    fn split(&mut self, index: usize) {
        self.report.is_answered = true;
        let len = self.report.len;
        self.entry(index).tries.halve(len);
        self.batch.shares[self.share].queue.put_back(index, None);
    }

    fn settle(&mut self, index: usize, outcome: Outcome) {
        self.report.is_answered = true;
        let share = &mut self.batch.shares[self.share];
        share.open -= 1;
        if !outcome.is_failure() {
            share.queue.settle(index);
        }
        self.batch.outcomes[index] = Some(outcome);
    }

    fn suspected(&mut self, index: usize, error: BoxError) {
        let refused_for = self.state.partitions[self.call.destination].refused(self.now);
        let (has_stored, now) = (self.batch.has_stored(self.share), self.now);
        if blame::refusal(&mut self.entry(index).tries, has_stored, refused_for, now) {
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
        self.batch.shares[self.share].poison.push((index, error));
    }

    fn divert_now(&mut self, index: usize, error: &BoxError) {
        let outcome = self.batch.divert(self.share, index, error, self.state);
        if outcome.is_failure() && self.batch.options.on_poison != OnPoison::Retry {
            self.fail(index, outcome, false);
        } else {
            self.settle(index, outcome);
        }
    }

    fn failed(&mut self, index: usize, fault: &Fault, error: Option<&(dyn Error + 'static)>) {
        if fault.class == ErrorClass::TimedOut {
            self.batch
                .fence(self.share, index, self.call, self.state, self.now);
        }
        let is_throttled = fault.class == ErrorClass::Throttled;
        self.report.throttled += usize::from(is_throttled);
        if !is_throttled && let Some(reason) = self.keeps_failing(index) {
            let text = fault.failure.error().unwrap_or_default();
            let cause = error.map_or_else(|| text.to_owned(), describe_fully);
            let poison = Poison::new(format!("{reason}: {cause}")).kind("keeps_failing");
            self.report.failure = Some(fault.failure.clone());
            self.divert(index, poison.into());
            // The destination has still not answered, so the breaker stays as it is.
            self.report.is_answered = false;
            return;
        }
        self.fail(index, fault.failure.clone(), is_throttled);
    }

    /// Counts a failure toward `poison_after`. If the message is now poison, this says why.
    fn keeps_failing(&mut self, index: usize) -> Option<String> {
        let most = self.batch.options.retry.poison_after?;
        let keys = *self
            .batch
            .origin
            .keys
            .get_or_init(|| count_keys(self.batch));
        if self.report.len > 1 {
            return None;
        }
        let last_stored = self.state.partitions[self.call.destination].last_stored;
        let calls = (last_stored, self.state.overall.calls_started);
        let tries = &mut self.batch.shares[self.share].queue[index].tries;
        let minutes = if self.batch.origin.has_stored() {
            1
        } else {
            keys
        };
        blame::failure(tries, most, minutes, calls, self.now)
    }

    fn fail(&mut self, index: usize, failure: Outcome, is_throttled: bool) {
        self.report.failure.get_or_insert_with(|| failure.clone());
        self.batch.outcomes[index] = Some(failure);
        self.count_failure(index, !is_throttled);
        self.back_off(index, self.report.len == 1 || is_throttled, is_throttled);
    }

    fn count_failure(&mut self, index: usize, may_halve: bool) {
        let len = self.report.len;
        let tries = &mut self.entry(index).tries;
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
        let queue = &mut self.batch.shares[self.share].queue;
        let tries = &mut queue[index].tries;
        tries.backoffs = tries.backoffs.saturating_add(u32::from(is_own));
        let time = self.retry_at.get_or_insert_with(|| {
            let destination = &self.state.partitions[self.call.destination];
            let delay = |failures| {
                options
                    .retry
                    .delay(failures, self.batch.messages.datum(index).id())
            };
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

/// An error's alternate form may quote the message, and so is only for its own dead letter.
fn describe_fully(error: &(dyn Error + 'static)) -> String {
    let (text, detail) = (describe(error), format!("{error:#}"));
    if text.contains(&detail) { text } else { detail }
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
