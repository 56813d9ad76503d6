//! What is known of a destination, and what each answer changes in that. It outlives batches.

use tokio::time::Instant;

use super::answer::{Fault, Report};
use super::breaker::Breaker;
use super::call_size::CallSize;
use super::last_message::LastMessage;
use super::limit::Limit;
use super::options::Options;
use super::outage::Outage;
use super::shared::Shared;
use crate::error::budget::Budget;

pub(super) struct State {
    pub(super) limit: Limit,
    pub(super) call_size: CallSize,
    pub(super) breaker: Breaker,
    pub(super) budget: Budget,
    pub(super) paused_until: Instant,
    pub(super) in_flight: usize,
    pub(super) is_probing: bool,
    /// When the first call since the last answer failed, and why the latest did.
    pub(super) unanswered: Option<(Instant, Fault)>,
    outage: Option<Outage>,
    /// When it was last known to be up.
    up_at: Instant,
    /// The highest number of a call that stored something.
    pub(super) last_stored: u64,
    pub(super) last_message: LastMessage,
    /// Whether a check is under way. It runs alone, so that it cannot overwrite a later message.
    pub(super) is_checking: bool,
    /// Whether the latest call was a check. The next is then not, since a check may never work.
    pub(super) has_checked: bool,
}

/// How things stood when a call started.
pub(super) struct Call {
    pub(super) is_probe: bool,
    /// Whether the limit held it up, or had room for no call after it.
    pub(super) fills_limit: bool,
    /// Its number in the sink, or 0 before it starts.
    pub(super) number: u64,
    pub(super) started: Instant,
    /// The number of the sink's last stored call.
    pub(super) stored_before: u64,
}

/// What a batch needs to know of its destination, at one moment.
pub(super) struct Status {
    pub(super) unanswered_since: Option<Instant>,
    pub(super) last_stored: u64,
    pub(super) is_open: bool,
    pub(super) may_check: bool,
    pub(super) partition: Health,
}

/// Where a partition stands with `divert_after`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Health {
    Up,
    Failing,
    /// It has failed for long enough, but nothing shows that other partitions work.
    MaybeAllDown,
    /// It has failed for long enough while others work, so one more failure decides.
    LastChance,
    Down {
        may_probe: bool,
    },
}

impl State {
    pub(super) fn new(options: &Options) -> Self {
        let now = Instant::now();
        Self {
            limit: Limit::new(options, now),
            call_size: CallSize::new(),
            breaker: Breaker::default(),
            budget: Budget::default(),
            paused_until: now,
            in_flight: 0,
            is_probing: false,
            unanswered: None,
            outage: None,
            up_at: now,
            last_stored: 0,
            last_message: LastMessage::default(),
            is_checking: false,
            has_checked: false,
        }
    }

    /// When the next call may start, or `None` if one must end first.
    pub(super) fn next_turn(&self, shared: &Shared) -> Option<Instant> {
        let has_slot = match &shared.slots {
            Some(slots) => slots.has_room_for(self.in_flight),
            None => self.in_flight < shared.options.max_calls(),
        };
        let (is_free, time) = match self.breaker.next_probe() {
            Some(time) => (!self.is_probing, time),
            None => (!self.limit.is_full(self.in_flight), self.limit.next_start()),
        };
        (has_slot && is_free && !self.is_checking).then(|| time.max(self.paused_until))
    }

    pub(super) fn status(&mut self, shared: &Shared, now: Instant) -> Status {
        let (is_paused, last_stored) = (now < self.paused_until, shared.last_stored());
        let may_probe = self.next_turn(shared).is_some_and(|time| time <= now);
        let partition = match (&mut self.outage, shared.options.divert_after) {
            (Some(outage), Some(time)) if outage.has_lasted(time, now) => {
                if is_paused {
                    outage.continues_after(last_stored);
                }
                match (outage.is_alone(), outage.has_seen(last_stored)) {
                    (true, _) => Health::Down { may_probe },
                    (false, true) => Health::LastChance,
                    (false, false) => Health::MaybeAllDown,
                }
            }
            (Some(_), Some(_)) => Health::Failing,
            _ => Health::Up,
        };
        Status {
            unanswered_since: self.unanswered.as_ref().map(|first| first.0),
            last_stored: self.last_stored,
            is_open: self.breaker.is_open(),
            may_check: !self.has_checked,
            partition,
        }
    }

    /// Applies a call's answer. `name` is the partition's.
    pub(super) fn record(
        &mut self,
        call: &Call,
        report: Report,
        shared: &Shared,
        name: Option<&str>,
        now: Instant,
    ) {
        let (retry, metrics) = (&shared.options.retry, &shared.metrics);
        let took = now - call.started;
        let share = |messages| messages as f64 / report.len as f64;

        if report.is_answered {
            let taken = share(report.len - report.throttled);
            self.limit.succeeded(taken, took, call.fills_limit, now);
        }
        if report.throttled > 0 {
            metrics.throttled();
        }
        match (report.has_timed_out, report.len) {
            (true, 2..) => self.call_size.timed_out(report.len, took),
            (false, _) if report.stored > 0 => self.call_size.stored(report.len, took),
            _ => {}
        }
        // A probe goes out whatever the limit is, so its refusal says nothing about the limit.
        let refused = report.throttled + usize::from(report.has_timed_out && report.len == 1);
        if refused > 0 && !call.is_probe {
            let is_in_run = self.breaker.failures() >= 2;
            self.limit.refused(share(refused), is_in_run);
        }
        if let Some(wait) = report.retry_after {
            let until = now + wait.min(retry.max_retry_after);
            self.paused_until = self.paused_until.max(until);
        }

        if report.stored > 0 || (report.is_answered && !self.budget.is_spent()) {
            (self.outage, self.up_at) = (None, now);
        }
        let Some(fault) = report.fault.filter(|_| !report.is_answered) else {
            self.unanswered = None;
            if let Some(lasted) = self.breaker.answered(now) {
                metrics.outage_ended(name, lasted);
                self.limit.restart();
            }
            return;
        };

        if call.number > self.last_stored {
            let new = || Outage::new(call.started.max(self.up_at), shared.started());
            (self.outage.get_or_insert_with(new)).continues_after(call.stored_before);
        }
        let is_down = (self.outage.as_ref().zip(shared.options.divert_after))
            .is_some_and(|(outage, time)| outage.is_alone() && outage.has_lasted(time, now));
        if is_down {
            self.breaker.open_for(now, retry, call.number);
        } else if shared.options.retries {
            let is_probe = call.is_probe && self.breaker.is_open();
            self.breaker.failed(is_probe, now, retry, call.number);
        }
        // While a call is under way, the destination may just be busy with it.
        if self.breaker.is_open() && self.in_flight == 1 {
            if report.throttled > 0 && !call.is_probe {
                self.limit.exhausted(now);
            }
            if self.breaker.becomes_outage(now) {
                metrics.outage_began(name, fault.text());
            }
        }
        let since = self.unanswered.as_ref().map_or(now, |first| first.0);
        self.unanswered = Some((since, fault));
    }
}
