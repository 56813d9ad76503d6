//! What must hold in every world.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use tokio::time::Instant;
use udsink::ResponseType::Success;

use super::{Adapter, Concurrency, World, Wrapper};
use crate::engine::Fate;
use crate::model::*;

const MINUTE: Duration = Duration::from_secs(60);

impl World {
    fn is_bad(&self, message: i64) -> bool {
        let traits = &self.destinations[self.host(message)];
        traits.is_poison(message) || traits.always_fails(message)
    }

    /// The messages of the engine's batch that has this one.
    fn batch_of(&self, message: i64) -> Range<i64> {
        let (per_stream, len) = (self.per_stream as i64, self.engine.batch_len as i64);
        let stream = message - message % per_stream;
        let start = message - (message - stream) % len;
        start..(start + len).min(stream + per_stream)
    }

    /// Three times what sending one message at a time takes, plus the outages and an allowance for
    /// each hang and each message that can never be stored.
    pub(super) fn time_allowed(&self, models: &[Model], other: &Model) -> Duration {
        let (engine_wait, probe_gap) = (self.engine.backoff.1, 2 * SECOND);
        // A call that was given up holds its keys for as long again.
        let hang = 2 * self.timeout + engine_wait + probe_gap;
        let call = |traits: &Traits, len: usize| {
            let quota = traits
                .quota
                .map_or(Duration::ZERO, |quota| SECOND / quota.0);
            (traits.per_call + traits.per_message * len as u32).max(quota)
        };
        let mut allowed = Duration::ZERO;
        let mut batches_in_doubt = HashSet::new();
        for message in 0..(self.streams * self.per_stream) as i64 {
            let traits = &self.destinations[self.host(message)];
            allowed += 3 * (call(traits, 1) + call(&other.traits, 1).max(MILLI));
            // Halving a call sends its messages about twice more.
            let len = self.engine.batch_len.min(self.per_stream);
            let search = 2 * call(traits, len).min(self.timeout);
            if traits.always_fails(message) {
                // The shorter the hold limit, the more often the engine's backoff comes between tries.
                let waits = engine_wait.mul_f64((10 * SECOND).div_duration_f64(self.hold_limit));
                let doubt = if traits.is_suspected {
                    MINUTE / 2
                } else {
                    MINUTE
                };
                allowed += search + 16 * (probe_gap + call(traits, 1)) + waits + doubt;
                batches_in_doubt.insert(self.batch_of(message));
            } else if traits.is_poison(message) {
                allowed += search;
            }
        }
        // In a batch that stores nothing, every key starts with a bad message and takes a minute.
        let bad = batches_in_doubt
            .into_iter()
            .flatten()
            .filter(|&message| self.is_bad(message));
        allowed += MINUTE * bad.count() as u32;
        for model in models.iter().chain([other]) {
            let log = model.log();
            // One at a time, a stray error would cost a call and the first backoff.
            allowed += 3 * log.strays * (50 * MILLI + model.traits.per_call) + log.hangs * hang;
            if model.traits.repeats == Repeats::Refuses && model.traits.lands_late {
                allowed += log.given_up * MINUTE / 2;
            }
            for (span, outage) in &model.traits.outages {
                allowed += (span.end - span.start) + engine_wait + probe_gap;
                allowed += match *outage {
                    Outage::Hangs => self.timeout,
                    Outage::AsksToWait(wait) => wait,
                    _ => Duration::ZERO,
                };
            }
        }
        allowed * if self.has_rival_limits() { 10 } else { 1 }
    }

    /// Whether several limits share a capacity. Each takes the others' calls for overload.
    fn has_rival_limits(&self) -> bool {
        let is_scarce = |traits: &Traits| traits.quota.is_some() || !traits.slots.is_empty();
        let is_shared = self.replicas > 1
            || self.wrapper == Wrapper::Router
            || self.partitions > self.destinations.len();
        is_shared && self.destinations.iter().chain([&self.other]).any(is_scarce)
    }

    /// Nothing is lost, and a good message is diverted only where the rules for doubt allow it.
    pub(super) fn check_fates(&self, models: &[Model], fates: &[Fate], start: Instant) {
        for (fate, message) in fates.iter().zip(0..) {
            let model = &models[self.host(message)];
            let is_stored = model.log().stored.contains(&message);
            if fate.outcome.response_type() == Success {
                assert!(is_stored, "{message} is lost");
            } else if !self.is_bad(message) {
                let span = fate.came - start..fate.last_try.1 - start;
                let is_allowed = match fate.outcome.reason_kind() {
                    Some("repeat") => is_stored,
                    Some("keeps_failing") => self.kept_failing(model, message, span),
                    Some("partition_down") => self.was_down(models, message, span),
                    _ => false,
                };
                assert!(is_allowed, "{message} is good: {fate:?}");
            }
        }
    }

    /// Whether a message failed alone five times, for a minute or amid successes.
    fn kept_failing(&self, model: &Model, message: i64, span: Range<Duration>) -> bool {
        let log = model.log();
        let calls = log.calls.iter().zip(&log.sent);
        let alone = Vec::from_iter(
            calls
                .filter(|(_, sent)| **sent == [message])
                .map(|(call, _)| call.0),
        );
        let has_success = |pair: &&[Duration]| {
            log.writes
                .iter()
                .any(|write| (pair[0]..=pair[1] + self.timeout).contains(&write.0))
        };
        self.has_poison_after
            && alone.len() >= 5
            && (span.end - alone[0] >= MINUTE || alone.windows(2).filter(has_success).count() >= 4)
    }

    /// Whether a message's partition stored nothing for long enough, while the sink seemed to be up.
    fn was_down(&self, models: &[Model], message: i64, span: Range<Duration>) -> bool {
        let Some(time) = self.divert_after else {
            return false;
        };
        let all: Vec<_> = models
            .iter()
            .flat_map(|model| model.log().writes.clone())
            .collect();
        // Each replica and route judges by its own calls.
        let sinker = |message: i64| {
            let route = self.wrapper == Wrapper::Router && self.is_on_first_route(message);
            (message as usize / self.per_stream % self.replicas, route)
        };
        let is_own = |other| {
            self.partition(other) == self.partition(message) && sinker(other) == sinker(message)
        };
        let own = all
            .iter()
            .filter(|write| is_own(write.1) && write.0 <= span.end)
            .map(|write| write.0);
        let times = Vec::from_iter([Duration::ZERO].into_iter().chain(own).chain([span.end]));
        // The sink does not know of a write that landed late.
        let is_silent = self.destinations[self.host(message)].lands_late
            || times
                .windows(2)
                .any(|gap| gap[1] >= span.start && gap[1] - gap[0] >= time);
        let partitions =
            HashSet::<_>::from_iter(self.batch_of(message).map(|one| self.partition(one)));
        let is_cut_up = !matches!(self.wrapper, Wrapper::None | Wrapper::FanOut);
        let has_stored = |model: &Model| {
            // A call that repeats what is stored leaves no write.
            let log = model.log();
            let may_repeat = model.traits.repeats == Repeats::Ignores && log.hangs > 0;
            may_repeat
                || log
                    .writes
                    .iter()
                    .any(|write| (span.start..=span.end).contains(&write.0))
        };
        is_silent
            && (is_cut_up
                || partitions.len() == 1
                || models.iter().any(has_stored)
                || span.end - span.start >= MINUTE * partitions.len() as u32)
    }

    /// No message is sent after its acknowledgement, or ahead of an unsettled earlier one of its key.
    pub(super) fn check_sends(&self, model: &Model, fates: &[Fate], start: Instant) {
        let log = model.log();
        let mut last_call = HashMap::new();
        for (number, (call, sent)) in log.calls.iter().zip(&log.sent).enumerate() {
            for &message in sent {
                let acknowledged = fates[message as usize].last_try.1 - start;
                assert!(
                    call.0 <= acknowledged,
                    "{message} was sent after its acknowledgement"
                );
                last_call.insert(message, number);
            }
        }
        let mut latest = HashMap::new();
        let mut previous = HashMap::new();
        for message in (0..fates.len() as i64).filter(|message| last_call.contains_key(message)) {
            if let Some(key) = self.order_key(message) {
                previous.extend(
                    latest
                        .insert(key, message)
                        .map(|earlier| (message, earlier)),
                );
            }
        }
        for (number, sent) in log.sent.iter().enumerate() {
            for message in sent {
                let is_ahead = |earlier: &i64| {
                    last_call[earlier] > number && sent.binary_search(earlier).is_err()
                };
                assert!(
                    !previous.get(message).is_some_and(is_ahead),
                    "{message} was sent ahead of its turn"
                );
            }
        }
    }

    fn order_key(&self, message: i64) -> Option<(usize, String)> {
        let key = self.key(message).filter(|_| self.is_ordered)?;
        Some((self.partition(message), key))
    }

    /// Each key's last write is its last message.
    pub(super) fn check_last_writes(&self, model: &Model, fates: &[Fate]) {
        let (mut last_write, mut last_message) = (HashMap::new(), HashMap::new());
        for &(_, message) in &model.log().writes {
            let is_stored = fates[message as usize].outcome.response_type() == Success;
            if let Some(key) = self.order_key(message).filter(|_| is_stored) {
                last_write.insert(key.clone(), message);
                let last = last_message.entry(key).or_insert(message);
                *last = message.max(*last);
            }
        }
        assert_eq!(last_write, last_message, "a key's last write is stale");
    }

    pub(super) fn check_concurrency(&self, model: &Model) {
        let sinkers = self.replicas
            * if self.wrapper == Wrapper::Router {
                2
            } else {
                1
            };
        if let Concurrency::Fixed(most) | Concurrency::Adaptive(most) = self.concurrency
            && !matches!(self.adapter, Adapter::Pool(_))
        {
            assert!(model.log().most_in_flight <= most * sinkers);
        }
    }

    /// A fan-out's other branch, and a stage's handler, succeed exactly once for each message.
    pub(super) fn check_other(&self, other: &Model, fates: &[Fate]) {
        if matches!(
            self.wrapper,
            Wrapper::FanOut | Wrapper::LayeredFanOut | Wrapper::Stage
        ) {
            let mut written = Vec::from_iter(other.log().writes.iter().map(|write| write.1));
            written.sort_unstable();
            assert_eq!(written, Vec::from_iter(0..fates.len() as i64));
        }
    }
}
