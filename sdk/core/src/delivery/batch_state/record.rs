//! Applies a call's answer to its messages.

use std::error::Error;

use tokio::time::Instant;

use super::BatchState;
use crate::delivery::answer::{Answer, Fault, FaultKind, Report, is_stored};
use crate::delivery::calls::Messages;
use crate::delivery::destination::Permit;
use crate::delivery::subset::Subset;
use crate::error::is_refusal;
use crate::{BoxError, Outcome, Poison};

/// An answer that is being recorded.
struct Recording {
    report: Report,
    now: Instant,
    /// When the messages that failed are sent again: all at once, so that they can share a call.
    retry_at: Option<Instant>,
    /// The position of the last message that was stored and settled.
    last_stored: Option<usize>,
}

impl<M: Messages> BatchState<'_, M> {
    /// Applies an answer to its messages, and says what it showed of the destination.
    pub(in crate::delivery) fn record<R>(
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
            Err(error)
                if len > 1
                    && (is_refusal(&*error)
                        || crate::ErrorClass::of(&*error) == crate::ErrorClass::Split) =>
            {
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
        let outcome = (self.destination.divert(self.datum(position), error))
            .map_err(|failure| Fault::new(FaultKind::OverBudget, failure))?;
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
}
