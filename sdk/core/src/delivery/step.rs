//! Decides what a batch does next, from the state and the time alone.

use std::time::Duration;

use tokio::time::Instant;

use super::agenda::Wait;
use super::batch::Batch;
use super::blame;
use super::breaker::MAX_PROBE_GAP;
use super::state::State;
use crate::Outcome;

/// How soon a share looks again when nothing will tell it of a change, as when it is paused.
const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// However short the hold limit is, a batch has this long to make a call.
const TIME_TO_CALL: Duration = Duration::from_millis(10);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Make a call for this share, once it is the batch's turn.
    Call(usize),
    /// Divert the rest of this share, because its partition is down.
    Divert(usize),
    /// Wait until a call ends, or until this time.
    Wait(Instant),
    /// Start nothing, and wait for the calls under way.
    Drain,
    /// Give what is left back to the engine.
    HandBack,
    Done,
}

/// What one share can do.
enum Need {
    Call,
    Divert,
    Wait(Wait, Instant),
    /// It is settled, or waits for one of its own calls.
    Nothing,
}

impl Batch<'_> {
    pub(super) fn next_step(&mut self, state: &mut State, is_stopping: bool, now: Instant) -> Step {
        self.catch_up(state, now);
        let mut wake_at = None;
        while let Some((time, share)) = self.next_share(state, now) {
            if time > now {
                wake_at = Some(time);
                break;
            }
            match self.need(share, state, now) {
                Need::Call if is_stopping || self.deadline(state, now) <= now => break,
                Need::Call => return Step::Call(share),
                Need::Divert => return Step::Divert(share),
                Need::Wait(wait, time) => self.agenda.set(share, wait, time),
                Need::Nothing => self.agenda.remove(share),
            }
        }
        let deadline = self.deadline(state, now);
        if !self.agenda.is_empty() && !is_stopping && now < deadline {
            Step::Wait(deadline.min(wake_at.unwrap_or(deadline)))
        } else if !self.running.is_empty() {
            Step::Drain
        } else if self.agenda.is_empty() {
            Step::Done
        } else {
            Step::HandBack
        }
    }

    /// When the hold limit runs out, unless an answer comes first.
    pub(super) fn deadline(&self, state: &State, now: Instant) -> Instant {
        let hold_limit = self.options.retry.hold_limit;
        if let Some(since) = self.failing_since {
            return since.max(self.answered_at) + hold_limit;
        }
        // Waiting for a turn, or being throttled, counts only while no other call gets an answer.
        let waiting = self.agenda.first(Wait::FailingTurn);
        let waiting_since = waiting.map(|_| state.overall.stored_at);
        let since = state.overall.unanswered_since.or(waiting_since);
        since.unwrap_or(now).max(self.answered_at) + hold_limit.max(TIME_TO_CALL)
    }

    /// Looks again at the shares that the latest calls, of any stream, may have changed things for.
    fn catch_up(&mut self, state: &State, now: Instant) {
        if self.calls_ended != state.overall.calls_ended {
            self.calls_ended = state.overall.calls_ended;
            self.agenda.wake(Wait::CallEnd, now);
        }
        if !self.is_any_stored && state.overall.stores > self.origin.stores_before {
            self.is_any_stored = true;
            self.agenda.wake(Wait::FailingTurn, now);
        }
    }

    /// The share to look at next, and when. A failing one goes first, so that the batch waits for
    /// its answer while it has other work.
    fn next_share(&self, state: &State, now: Instant) -> Option<(Instant, usize)> {
        let failing = self.agenda.first(Wait::FailingTurn);
        let failing = failing.zip(state.overall.turn_of_failing(now));
        let failing = failing.map(|((time, share), turn)| (time.max(turn), share));
        let both = failing.into_iter().chain(self.agenda.first(Wait::Time));
        both.min_by_key(|&(time, _)| time.max(now))
    }

    fn need(&mut self, number: usize, state: &mut State, now: Instant) -> Need {
        let options = self.options;
        let share = &mut self.shares[number];
        if share.open == 0 || share.running >= options.width() {
            return Need::Nothing;
        }
        let destination = &mut state.partitions[share.destination];
        if destination.is_down(options, &state.overall, now) {
            return self.need_when_down(number, state, now);
        }
        let Some(mut due) = share.next_due(now) else {
            return Need::Nothing;
        };
        if options.is_partitioned && due <= now {
            // A partition leaves a call free for every three that it has, since they may all hang.
            let held = destination.limit.in_flight;
            let free = options.max_calls() - state.overall.limit.in_flight;
            match destination.turn(now) {
                Some(turn) if held == 0 || held / 3 + 1 < free => due = turn,
                _ => return Need::Wait(Wait::CallEnd, now),
            }
        }
        if options.is_partitioned && destination.outage.is_some() {
            if options.divert_after.is_some() && now < destination.paused_until {
                due = due.min(now + LOOK_AGAIN);
            }
            let turn = state.overall.turn_of_failing(now);
            if turn.is_none_or(|turn| turn.max(due) > now) {
                return Need::Wait(Wait::FailingTurn, due);
            }
        } else if due > now {
            return Need::Wait(Wait::Time, due);
        }
        Need::Call
    }

    /// A partition that is down gets no call unless its probe is due.
    fn need_when_down(&mut self, number: usize, state: &mut State, now: Instant) -> Need {
        let is_blamed = self.is_blamed(state, now);
        let share = &mut self.shares[number];
        if share.running > 0 {
            return Need::Nothing;
        }
        let destination = &mut state.partitions[share.destination];
        // A probe costs nothing while the stream cannot go on without it.
        let is_stuck = !is_blamed && (self.is_retry || state.budget.is_spent());
        let cost = destination.outage.as_ref().filter(|_| !is_stuck);
        let mut probe_at = state.overall.next_probe(cost.map(|outage| outage.took));
        let turn = state.overall.turn_of_failing(now);
        for time in [share.next_due(now), destination.turn(now), turn] {
            probe_at = probe_at.max(time.unwrap_or(now + LOOK_AGAIN));
        }
        if probe_at <= now {
            Need::Call
        } else if is_blamed {
            Need::Divert
        } else {
            Need::Wait(Wait::FailingTurn, probe_at.min(now + MAX_PROBE_GAP))
        }
    }

    /// Whether the messages of a partition that is down may be diverted now.
    fn is_blamed(&self, state: &State, now: Instant) -> bool {
        let time = self.options.divert_after.unwrap_or_default();
        let has_budget = state.budget.has_room() || !state.budget.is_spent();
        self.is_any_stored || (has_budget && blame::partition(&self.origin, time, now))
    }

    /// Fails the messages that were never sent. A partition that is to blame is diverted instead.
    pub(super) fn hand_back(&mut self, state: &mut State, is_stopping: bool, now: Instant) {
        let stopping = Outcome::failure("not sent, because the sink is stopping");
        for share in 0..self.shares.len() {
            let open = self.shares[share].open;
            let is_blamed = self.is_blamed(state, now);
            let destination = &mut state.partitions[self.shares[share].destination];
            if open == 0 {
                continue;
            } else if is_stopping {
                self.fail_share(share, &stopping);
            } else if is_blamed && destination.is_down(self.options, &state.overall, now) {
                self.divert_share(share, state, now);
            } else {
                let cause = destination.cause();
                let text = format!("not sent, because the destination stores nothing: {cause}");
                self.fail_share(share, &Outcome::failure(text));
                let name = destination.name.as_deref();
                state.metrics.handed_back(name, open, cause);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::delivery::{Messages, Options, Partition};
    use crate::{Datum, testing};

    struct One(Datum, [Partition; 1]);

    impl Messages for One {
        fn partitions(&self) -> &[Partition] {
            &self.1
        }

        fn datum(&self, _: usize) -> &Datum {
            &self.0
        }

        fn order_key(&self, _: usize) -> Option<u64> {
            None
        }
    }

    #[test]
    fn a_message_that_fails_waits_and_is_handed_back_at_the_hold_limit() {
        let range = 0..1;
        let partitions = [Partition { name: None, range }];
        let one = One(testing::request("").into(), partitions);
        let options = Options::new(1);
        let state = &mut State::new(options.clone());
        let mut batch = Batch::new(&one, &options, state);
        let now = batch.answered_at;
        assert_eq!(batch.next_step(state, false, now), Step::Call(0));
        let (call, _) = batch.start(0, state, now).unwrap();
        assert_eq!(batch.next_step(state, false, now), Step::Drain);
        batch.record(call, Err("down".into()), state, now);
        assert!(matches!(batch.next_step(state, false, now), Step::Wait(_)));
        let later = now + options.retry.hold_limit;
        assert_eq!(batch.next_step(state, false, later), Step::HandBack);
    }
}
