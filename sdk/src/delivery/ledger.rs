//! What has become of each message of one batch, and what a call's answer changes in that.

use std::collections::{HashMap, VecDeque};

use tokio::time::Instant;

use super::bisect::Chunk;
use super::breaker::FailedCall;
use super::fault::Fault;
use super::gate::{Gate, Permit};
use super::hold::Hold;
use super::key_order::KeyOrder;
use super::options::Options;
use super::queue::Queue;
use super::retry::scramble;
use super::subset::Subset;
use super::tries::{Suspects, Tries};
use crate::error::panic::Panic;
use crate::{BoxError, Datum, Outcome, Outcomes, Poison, ResponseType};

/// A batch, as an adapter keeps it.
pub(crate) trait Messages {
    fn len(&self) -> usize;
    fn datum(&self, index: usize) -> &Datum;
}

/// One call of the handler.
pub(super) struct Call<'a> {
    pub(super) part: Subset,
    chunk: Chunk,
    permit: Permit<'a>,
    /// When what fails in it is tried again: all at once, so that it can share a call again.
    retry_at: Option<Instant>,
}

pub(super) enum Answer<R> {
    /// A result for each message.
    Results(R),
    Error(BoxError),
    /// The handler was not called, because the message did not convert.
    Unsent(Outcome),
}

pub(super) struct Ledger<'a, M> {
    messages: &'a M,
    options: &'a Options,
    gate: &'a Gate,
    suspects: &'a Suspects,
    order: KeyOrder,
    pub(super) queue: Queue,
    pub(super) hold: Hold,
    /// Chunks that are being narrowed down, and have a part to call.
    halved: VecDeque<Chunk>,
    tries: HashMap<usize, Tries>,
}

impl<'a, M: Messages> Ledger<'a, M> {
    pub(super) fn new(
        messages: &'a M,
        options: &'a Options,
        gate: &'a Gate,
        suspects: &'a Suspects,
    ) -> Self {
        let len = messages.len();
        // One call at a time, with no second try, is in order by itself.
        let can_overtake = options.width() > 1 || options.retry.is_some();
        let hold_limit = options.retry.as_ref().map(|retry| retry.hold_limit);
        Self {
            messages,
            options,
            gate,
            suspects,
            order: KeyOrder::new(len).ordered(options.is_ordered),
            queue: match options.is_ordered && can_overtake {
                true => Queue::by_key((0..len).map(|index| messages.datum(index))),
                false => Queue::unlinked(len),
            },
            hold: Hold::new(hold_limit.unwrap_or_default()),
            halved: VecDeque::new(),
            tries: HashMap::new(),
        }
    }

    /// Whether there is something to call now.
    #[inline]
    pub(super) fn has_call(&mut self) -> bool {
        if self.queue.next_due().is_some() {
            self.queue.offer_due(Instant::now());
        }
        !self.halved.is_empty() || self.queue.peek().is_some()
    }

    /// The next call, unless all that was left is held back.
    pub(super) fn next_call(&mut self, mut permit: Permit<'a>) -> Option<Call<'a>> {
        loop {
            let (mut chunk, part) = match self.halved.pop_front() {
                Some(mut chunk) => chunk.next_part().map(|part| (chunk, part))?,
                None => {
                    self.queue.peek()?;
                    let all = self.take(&permit);
                    (Chunk::new(all.clone()), all)
                }
            };
            let part = self.without_held(&mut chunk, part);
            if part.len() > 0 {
                if let Some(metrics) = self
                    .gate
                    .metrics
                    .as_ref()
                    .filter(|_| !self.tries.is_empty())
                {
                    permit.report.is_retry = self.tries.contains_key(&part.first());
                    metrics.retried(
                        part.iter()
                            .filter(|index| self.tries.contains_key(index))
                            .count(),
                    );
                }
                return Some(Call {
                    part,
                    chunk,
                    permit,
                    retry_at: None,
                });
            }
            if chunk.has_parts() {
                self.halved.push_front(chunk);
            }
        }
    }

    fn take(&mut self, permit: &Permit<'_>) -> Subset {
        let (messages, tries) = (self.messages, &self.tries);
        if permit.is_probe() {
            // At random among the least tried, so that bad messages at the front cannot get every probe.
            let failures = |index| tries.get(&index).map_or(0, |tries| tries.failures);
            let rank = |index| (failures(index), scramble((permit.number, index)));
            return self.queue.take_least(rank);
        }
        let ((mut count, mut bytes), mut taken) = (self.options.chunks, 0);
        self.queue.take(|index| {
            let size = messages.datum(index).value().len();
            let most = (tries.get(&index)).map_or(count, |tries| tries.max_chunk.min(count));
            // A message that is too large by itself goes alone, for the handler to judge.
            let fits = taken == 0 || (taken < most && size <= bytes);
            if fits {
                count = if size <= bytes { most } else { 1 };
                (bytes, taken) = (bytes.saturating_sub(size), taken + 1);
            }
            fits
        })
    }

    fn without_held(&self, chunk: &mut Chunk, part: Subset) -> Subset {
        if chunk.deferred.is_empty() && !self.order.has_failures() {
            return part;
        }
        let is_free = |&index: &usize| {
            !self.is_deferred(chunk, index)
                && !self.order.holds_back(index, self.messages.datum(index))
        };
        Subset::of(&part.iter().filter(is_free).collect::<Vec<_>>())
    }

    /// Whether the message waits for its key's previous one, in which case the next does too.
    #[inline]
    fn is_deferred(&self, chunk: &mut Chunk, index: usize) -> bool {
        let is_deferred = !chunk.deferred.is_empty() && chunk.deferred.remove(&index);
        if is_deferred {
            chunk.deferred.extend(self.queue.next_of_key(index));
        }
        is_deferred
    }

    pub(super) fn record<R>(&mut self, mut call: Call<'a>, answer: Answer<R>)
    where
        R: AsRef<[Result<Outcome, BoxError>]> + IntoIterator<Item = Result<Outcome, BoxError>>,
    {
        let part = call.part.clone();
        match answer {
            Answer::Unsent(outcome) => self.settle(&call.chunk, part.first(), outcome),
            Answer::Results(results) => {
                call.chunk.did_not_panic();
                call.permit.report.has_stored = results.as_ref().iter().flatten().any(is_stored);
                for (index, result) in part.iter().zip(results) {
                    self.record_one(&mut call, index, result);
                }
            }
            Answer::Error(error) if error.is::<Panic>() && call.chunk.split_at_panic(&part) => {}
            Answer::Error(error) => match Fault::of(&*error) {
                Some(fault) => self.fail_call(&mut call, &fault, !error.is::<Panic>()),
                None if part.len() == 1 => self.record_one(&mut call, part.first(), Err(error)),
                None => {
                    call.permit.report.is_answered = true;
                    call.chunk.split(&part);
                }
            },
        }
        if call.permit.report.fault.is_some() && self.options.retry.is_some() {
            self.hold.check(Instant::now());
        }
        if call.chunk.has_parts() {
            self.halved.push_back(call.chunk);
        }
    }

    #[inline(always)]
    fn record_one(&mut self, call: &mut Call<'_>, index: usize, result: Result<Outcome, BoxError>) {
        let verdict = match result {
            Ok(outcome) if outcome.is_failure() => Err(Fault::plain(outcome)),
            Ok(outcome) => Ok(Ok(outcome)),
            Err(error) => Fault::of(&*error).map_or(Ok(Err(error)), Err),
        };
        match verdict {
            Err(fault) => self.fail(call, index, &fault, true),
            Ok(judged) => {
                call.permit.report.is_answered = true;
                if !self.is_deferred(&mut call.chunk, index) {
                    let datum = self.messages.datum(index);
                    let poison = |error: BoxError| self.options.on_poison.classify(datum, &*error);
                    self.settle(&call.chunk, index, judged.unwrap_or_else(poison));
                }
            }
        }
    }

    /// A fault of the destination's ends a search, because the other halves would meet it too.
    fn fail_call(&mut self, call: &mut Call<'_>, fault: &Fault, ends_search: bool) {
        let part = call.part.clone();
        for index in part.iter() {
            self.fail(call, index, fault, part.len() == 1);
        }
        while ends_search && let Some(rest) = call.chunk.next_part() {
            for index in rest.iter() {
                match call.retry_at {
                    _ if self.is_deferred(&mut call.chunk, index) => {}
                    Some(time) => self.put_back(&mut call.chunk, index, time),
                    None => self.settle(&call.chunk, index, fault.failure.clone()),
                }
            }
        }
    }

    /// `is_own` says that the fault is about this message, and not about a call of several.
    #[cold]
    fn fail(&mut self, call: &mut Call<'_>, index: usize, fault: &Fault, is_own: bool) {
        let datum = self.messages.datum(index);
        let failed_call = |is_suspect| FailedCall {
            message: scramble(datum.id()),
            has_several: call.part.len() > 1,
            is_suspect,
        };
        let Some(retry) = &self.options.retry else {
            call.permit.report.add(fault, || failed_call(false));
            return self.settle(&call.chunk, index, fault.failure.clone());
        };
        let is_deferred = self.is_deferred(&mut call.chunk, index);
        let is_probe = call.permit.is_probe();
        let tries = (self.tries.entry(index)).or_insert_with(|| self.suspects.recall(datum));
        tries.failures = tries.failures.saturating_add(1);
        tries.last_failure = fault.failure.clone();
        let is_blamed = !fault.is_throttled() && !is_probe;
        if is_blamed {
            let first = *tries.first_failed_call.get_or_insert(call.permit.number);
            tries.is_suspect |= call.permit.report.has_stored || self.gate.has_stored_since(first);
            if !is_own && tries.failures > 1 {
                tries.max_chunk = call.part.len().div_ceil(2);
            } else if is_own && !is_deferred {
                tries.strikes = if tries.is_suspect {
                    tries.strikes.saturating_add(1)
                } else {
                    1
                };
            }
        }
        let is_suspect = is_blamed && tries.is_suspect;
        call.permit.report.add(fault, || failed_call(is_suspect));

        // The breaker paces the probes.
        let delay = (!is_probe).then(|| retry.delay(tries.failures, datum.id()));
        let time = *call
            .retry_at
            .get_or_insert_with(|| Instant::now() + delay.unwrap_or_default());
        let strikes = tries.strikes;
        if is_deferred {
            return;
        }
        if is_suspect && is_own && retry.poison_after.is_some_and(|most| strikes >= most) {
            let reason = format!(
                "it failed {strikes} times while others succeeded: {}",
                fault.text()
            );
            let outcome = self.options.on_poison.classify(datum, &Poison::new(reason));
            self.settle(&call.chunk, index, outcome);
        } else {
            self.put_back(&mut call.chunk, index, time);
        }
    }

    fn put_back(&mut self, chunk: &mut Chunk, index: usize, time: Instant) {
        self.queue.offer_at(index, time);
        chunk.deferred.extend(self.queue.next_of_key(index));
    }

    #[inline(always)]
    fn settle(&mut self, chunk: &Chunk, index: usize, outcome: Outcome) {
        let datum = self.messages.datum(index);
        if let Some(next) = self.queue.next_of_key(index)
            && !chunk.all.contains(next)
            && !outcome.is_failure()
            && !self.order.holds_back(index, datum)
        {
            self.queue.offer(next);
        }
        self.order.settle(index, datum, outcome);
        self.hold.restart();
    }

    /// The outcomes. What is left fails, with its last error or with why it was not sent.
    pub(super) fn finish(mut self, is_stopping: bool) -> Outcomes {
        let is_cut_short = self.has_call() || self.queue.next_due().is_some();
        if is_cut_short {
            self.give_up(is_stopping);
        }
        self.order.finish()
    }

    fn give_up(&mut self, is_stopping: bool) {
        let cause = self.gate.cause();
        let cause = cause.as_ref().map_or("its calls are too slow", Fault::text);
        let unsent = Outcome::failure(match is_stopping {
            true => "not sent, because the sink is stopping".to_owned(),
            false => format!("not sent, because the destination stores nothing: {cause}"),
        });
        let poisons =
            (self.options.retry.as_ref()).is_some_and(|retry| retry.poison_after.is_some());
        let mut left = 0;
        for index in 0..self.messages.len() {
            let datum = self.messages.datum(index);
            if self.order.is_settled(index) {
                continue;
            }
            left += 1;
            match self.tries.remove(&index) {
                Some(tries) => {
                    if poisons && tries.is_suspect {
                        self.suspects.remember(datum, &tries);
                    }
                    self.order.settle(index, datum, tries.last_failure);
                }
                None if self.order.holds_back(index, datum) => {}
                None => self.order.settle(index, datum, unsent.clone()),
            }
        }
        if let Some(metrics) = self.gate.metrics.as_ref().filter(|_| !is_stopping) {
            metrics.gave_up(left, cause);
        }
    }
}

fn is_stored(outcome: &Outcome) -> bool {
    use ResponseType::{OnSuccess, Serve, Success};
    matches!(outcome.response_type(), Success | OnSuccess | Serve)
}
