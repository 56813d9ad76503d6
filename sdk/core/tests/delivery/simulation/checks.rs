//! What must hold in every world.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;
use udsink::ResponseType::Success;

use super::World;
use crate::engine::Fate;
use crate::model::*;

impl World {
    /// Three times what sending one message at a time takes, plus the outages and an allowance for
    /// each hang and each message that can never be stored.
    pub(super) fn time_allowed(&self, models: &[Model]) -> Duration {
        let (engine_wait, probe_gap) = (self.engine.backoff.1, 2 * SECOND);
        let hang = self.timeout + engine_wait + probe_gap;
        let mut allowed = Duration::ZERO;
        for message in 0..(self.streams * self.per_stream) as i64 {
            let model = &models[self.partition(message)];
            let traits = &model.traits;
            let quota = traits
                .quota
                .map_or(Duration::ZERO, |quota| SECOND / quota.0);
            let call = |len: usize| (traits.per_call + traits.per_message * len as u32).max(quota);
            allowed += 3 * call(1);
            // Halving a call sends its messages about twice more.
            let search = 2 * call(self.engine.batch_len.min(self.per_stream)).min(self.timeout);
            if model.traits.always_fails(message) {
                // The shorter the hold limit, the more often the engine's backoff comes between tries.
                let waits = engine_wait.mul_f64((10 * SECOND).div_duration_f64(self.hold_limit));
                allowed += search + 16 * (probe_gap + call(1)) + waits;
            } else if model.traits.is_poison(message) {
                allowed += search;
            }
        }
        for model in models {
            let log = model.log();
            // One at a time, a stray error would cost a call and the first backoff.
            allowed += 3 * log.strays * (50 * MILLI + model.traits.per_call) + log.hangs * hang;
            for (span, outage) in &model.traits.outages {
                allowed += (span.end - span.start) + engine_wait + probe_gap;
                allowed += match *outage {
                    Outage::Hangs => self.timeout,
                    Outage::AsksToWait(wait) => wait,
                    _ => Duration::ZERO,
                };
            }
        }
        allowed
    }

    pub(super) fn check_fates(&self, models: &[Model], fates: &[Fate], start: Instant) {
        let written =
            |model: &Model| HashSet::from_iter(model.log().writes.iter().map(|write| write.1));
        let written: Vec<HashSet<i64>> = models.iter().map(written).collect();
        for (fate, message) in fates.iter().zip(0..) {
            let partition = self.partition(message);
            let model = &models[partition];
            if fate.outcome.response_type() == Success {
                assert!(written[partition].contains(&message), "{message} is lost");
            } else if !model.traits.is_poison(message) && !model.traits.always_fails(message) {
                let (from, to) = (fate.last_try.0 - start, fate.last_try.1 - start);
                let times = Vec::from_iter(model.log().writes.iter().map(|write| write.0));
                let times = [&[Duration::ZERO], &times[..], &[to]].concat();
                let was_down = |time| {
                    let is_long = |gap: &[Duration]| gap[1].min(to).saturating_sub(gap[0]) >= time;
                    times.windows(2).any(|gap| gap[1] >= from && is_long(gap))
                };
                assert!(
                    self.divert_after.is_some_and(was_down),
                    "{message} is good: {fate:?}"
                );
            }
        }
    }

    pub(super) fn check_order(&self, models: &[Model], fates: &[Fate]) {
        for model in models.iter().filter(|_| self.is_ordered) {
            let (mut last_write, mut last_message) = (HashMap::new(), HashMap::new());
            let is_stored =
                |message: &i64| fates[*message as usize].outcome.response_type() == Success;
            for message in model
                .log()
                .writes
                .iter()
                .map(|write| write.1)
                .filter(is_stored)
            {
                if let Some(key) = self.key(message) {
                    last_write.insert(key.clone(), message);
                    let last = last_message.entry(key).or_insert(message);
                    *last = message.max(*last);
                }
            }
            assert_eq!(last_write, last_message, "a key's last write is stale");
        }
    }
}
