//! Decides what a batch does next, from the state and the time alone.

use std::time::Duration;

use tokio::time::Instant;

use super::agenda::Wait;
use super::batch::Batch;
use super::blame;
use super::state::State;

/// About as long as the budget for diverting takes to allow one more message.
pub(super) const BUDGET_WAIT: Duration = Duration::from_secs(1);

/// How often a partition that is paused looks whether it now counts as down.
const PAUSE_CHECK: Duration = Duration::from_millis(500);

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
    Wait(Wait),
    Nothing,
}

impl Batch<'_> {
    pub(super) fn next_step(&mut self, state: &mut State, is_stopping: bool, now: Instant) -> Step {
        self.catch_up(state, now);
        let deadline = self.deadline(state, now);
        let is_over = is_stopping || deadline <= now;
        let failing_turn = state.overall.turn_of_failing(now);
        let mut wake_at = deadline;
        while let Some((time, number)) = self.agenda.next(failing_turn, now) {
            if time > now {
                wake_at = wake_at.min(time);
                break;
            }
            match self.need(number, state, now) {
                Need::Call if is_over => break,
                Need::Call => return Step::Call(number),
                Need::Divert => return Step::Divert(number),
                Need::Wait(wait) => self.agenda.set(number, Some(wait)),
                Need::Nothing => self.agenda.set(number, None),
            }
        }
        match (self.running.is_empty(), self.agenda.is_empty()) {
            (true, true) => Step::Done,
            (true, false) if is_over => Step::HandBack,
            (false, true) => Step::Drain,
            (false, false) if is_over => Step::Drain,
            (_, false) => Step::Wait(wake_at),
        }
    }

    /// When the hold limit runs out, unless an answer comes first.
    pub(super) fn deadline(&self, state: &State, now: Instant) -> Instant {
        // Waiting for a turn, or being throttled, counts only while no other call gets an answer.
        let since = self.failing_since.or(state.overall.unanswered_since);
        match since {
            Some(since) => since.max(self.answered_at) + self.options.retry.hold_limit,
            None => now + self.options.retry.hold_limit.max(BUDGET_WAIT),
        }
    }

    /// Looks again at the shares that the latest calls, of any stream, may have changed things for.
    fn catch_up(&mut self, state: &State, now: Instant) {
        if self.calls_ended != state.overall.calls_ended {
            self.calls_ended = state.overall.calls_ended;
            self.agenda.call_ended(now);
        }
        if !self.is_any_stored && state.overall.stores > self.origin.stores_before {
            self.is_any_stored = true;
            self.agenda.wake_failing(now);
        }
    }

    fn need(&mut self, number: usize, state: &mut State, now: Instant) -> Need {
        let share = &mut self.shares[number];
        if share.open == 0 || share.running >= self.options.width() {
            return Need::Nothing;
        }
        let is_untouched = share.queue.is_empty() && !share.has_called;
        let due = if is_untouched {
            Some(now)
        } else {
            share.queue.next_due(now)
        };
        let destination = &mut state.partitions[share.destination];
        if destination.is_down(self.options, &state.overall, now) {
            return self.need_when_down(number, due, state, now);
        }
        let Some(mut due) = due else {
            return Need::Nothing;
        };
        if self.options.is_partitioned && due <= now {
            // A partition leaves a call free for every three that it has, because they may all hang.
            let held = destination.limit.in_flight;
            let free = self.options.max_calls() - state.overall.limit.in_flight;
            match destination.turn(now) {
                Some(turn) if held == 0 || held / 3 + 1 < free => due = turn,
                _ => return Need::Wait(Wait::CallEnd),
            }
        }
        if self.options.is_partitioned && destination.outage.is_some() {
            if self.options.divert_after.is_some() && now < destination.paused_until {
                due = due.min(now + PAUSE_CHECK);
            }
            let is_turn = state
                .overall
                .turn_of_failing(now)
                .is_some_and(|turn| turn <= now);
            if due > now || !is_turn {
                return Need::Wait(Wait::FailingTurn(due));
            }
        }
        if due > now {
            Need::Wait(Wait::Time(due))
        } else {
            Need::Call
        }
    }

    /// A partition that is down gets no call unless its probe is due.
    fn need_when_down(
        &mut self,
        number: usize,
        due: Option<Instant>,
        state: &mut State,
        now: Instant,
    ) -> Need {
        if self.shares[number].running > 0 {
            return Need::Nothing;
        }
        let divert_at = self.divert_at(state, now);
        let destination = &mut state.partitions[self.shares[number].destination];
        // A probe costs nothing while the stream cannot go on without it.
        let is_stuck = divert_at > now && (self.is_retry || state.budget.is_spent());
        let cost = match &destination.outage {
            Some(outage) if !is_stuck => outage.took,
            _ => Duration::ZERO,
        };
        let turns = [
            due,
            destination.turn(now),
            state.overall.turn_of_failing(now),
        ];
        let probe_at = turns
            .into_iter()
            .try_fold(state.overall.next_probe(cost), |latest, turn| {
                Some(latest.max(turn?))
            });
        let is_owed = destination
            .outage
            .as_ref()
            .is_some_and(|outage| outage.is_owed_a_call)
            && turns.iter().all(Option::is_some)
            && destination.paused_until.max(due.unwrap_or(now)) <= now;
        if is_owed || probe_at.is_some_and(|time| time <= now) {
            return Need::Call;
        }
        if divert_at <= now {
            return Need::Divert;
        }
        self.failing_since.get_or_insert(now);
        let time = probe_at.unwrap_or(now + BUDGET_WAIT).min(divert_at);
        Need::Wait(Wait::FailingTurn(time))
    }

    /// When the messages of a partition that is down may be diverted.
    fn divert_at(&self, state: &State, now: Instant) -> Instant {
        let time = self.options.divert_after.unwrap_or_default();
        let blamed_at = blame::partition(&self.origin, self.is_any_stored, time);
        if !self.is_any_stored && state.budget.is_spent() && !state.budget.has_room() {
            return blamed_at.max(now + BUDGET_WAIT);
        }
        blamed_at
    }

    /// Fails the messages that were never sent. A partition that is to blame is diverted instead.
    pub(super) fn hand_back(&mut self, state: &mut State, is_stopping: bool, now: Instant) {
        for number in 0..self.shares.len() {
            let (id, open) = (self.shares[number].destination, self.shares[number].open);
            if open == 0 {
                continue;
            }
            if is_stopping {
                self.fail_share(number, "not sent, because the sink is stopping");
            } else if state.partitions[id].is_down(self.options, &state.overall, now)
                && self.divert_at(state, now) <= now
            {
                self.divert_share(number, state, now);
            } else {
                let destination = &state.partitions[id];
                let cause = destination.cause().unwrap_or("its calls fail");
                self.fail_share(
                    number,
                    format_args!("not sent, because the destination stores nothing: {cause}"),
                );
                state
                    .metrics
                    .handed_back(destination.name.as_deref(), open, cause);
            }
        }
    }
}
