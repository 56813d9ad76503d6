//! Draws a world from a seed.

use std::time::Duration;

use super::{Adapter, Concurrency, World, Wrapper};
use crate::engine::Engine;
use crate::model::*;

struct Dice(u64, u32);

impl Dice {
    fn roll(&mut self) -> f64 {
        self.1 += 1;
        roll((self.0, self.1))
    }

    fn chance(&mut self, share: f64) -> bool {
        self.roll() < share
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[(self.roll() * choices.len() as f64) as usize]
    }

    /// As often from 1 to 10 as from 10 to 100.
    fn between(&mut self, least: f64, most: f64) -> f64 {
        least * (most / least).powf(self.roll())
    }

    fn millis(&mut self, least: f64, most: f64) -> Duration {
        Duration::from_millis(self.between(least, most) as u64)
    }

    fn sometimes(&mut self, chance: f64, least: f64, most: f64) -> f64 {
        f64::from(self.chance(chance)) * self.between(least, most)
    }

    /// Any destination can take one message within the time-out.
    fn destination(&mut self, timeout: Duration) -> Traits {
        let most = timeout.as_millis() as f64 * 0.45;
        let rate = self.between(2.0, 500.0) as u32;
        let quota = self.pick(&[
            Quota::Bucket { burst: 1 },
            Quota::Bucket { burst: rate },
            Quota::FixedWindow,
            Quota::SlidingWindow,
        ]);
        let outage = |dice: &mut Self| {
            let (start, wait) = (dice.millis(1.0, 60_000.0), dice.millis(100.0, 20_000.0));
            let kinds = [
                Outage::Fails,
                Outage::Throttles,
                Outage::Hangs,
                Outage::AsksToWait(wait),
            ];
            (
                start..start + dice.millis(50.0, 120_000.0),
                dice.pick(&kinds),
            )
        };
        Traits {
            seed: (self.roll() * 1e15) as u64,
            per_call: self.millis(1.0, most.min(5000.0)),
            per_message: self.millis(1.0, most.min(500.0)) * u32::from(self.chance(0.5)),
            slots: Vec::from_iter(
                (self.chance(0.4)).then(|| (Duration::ZERO, self.between(1.0, 100.0) as usize)),
            ),
            quota: self.chance(0.3).then_some((rate, quota)),
            stray_refusals: self.sometimes(0.3, 0.002, 0.1),
            stray_failures: self.sometimes(0.3, 0.002, 0.03),
            hangs: self.sometimes(0.2, 0.001, 0.02),
            outages: (0..self.pick(&[0, 0, 1, 3]))
                .map(|_| outage(self))
                .collect(),
            poison: self.sometimes(0.3, 0.002, 0.3),
            always_fail: self.sometimes(0.25, 0.002, 0.08),
            is_first_poison: self.chance(0.15),
            is_suspected: self.chance(0.4),
            repeats: self.pick(&[
                Repeats::Applies,
                Repeats::Applies,
                Repeats::Ignores,
                Repeats::Refuses,
            ]),
            workers: self.pick(&[0, 0, 0, 0, 1, 4]),
            lands_late: self.chance(0.5),
            gives_up_after: self.chance(0.2).then(|| timeout.mul_f64(0.95)),
            stray_items: self.sometimes(0.5, 0.002, 0.02),
        }
    }
}

impl World {
    pub(super) fn draw(seed: u64) -> Self {
        let dice = &mut Dice(seed, 0);
        let timeout = dice.pick(&[1, 10, 10, 60]) * SECOND;
        let (limit, workers) = (dice.between(1.0, 100.0) as usize, dice.pick(&[1, 4]));
        let adapter = {
            use Adapter::*;
            dice.pick(&[
                Each,
                Each,
                Atomic,
                Atomic,
                Bulk,
                Bulk,
                Layered,
                Pool(workers),
            ])
        };
        let can_partition = matches!(adapter, Adapter::Each | Adapter::Atomic | Adapter::Bulk);
        let partitions = if can_partition {
            dice.pick(&[1, 1, 1, 2, 5])
        } else {
            1
        };
        let hosts = dice.pick(&[1, partitions]);
        let mut destinations: Vec<_> = (0..hosts).map(|_| dice.destination(timeout)).collect();
        if adapter == Adapter::Layered {
            // A sinker's outcomes cannot say "slow down", "timed out" or "suspected".
            destinations[0] = Traits {
                slots: Vec::new(),
                quota: None,
                stray_refusals: 0.0,
                is_suspected: false,
                repeats: Repeats::Applies,
                gives_up_after: None,
                workers: 0,
                ..destinations[0].clone()
            };
        }
        let wrappers = [
            Wrapper::Router,
            Wrapper::FanOut,
            Wrapper::Layered,
            Wrapper::LayeredFanOut,
            Wrapper::Stage,
        ];
        let wrapper = if dice.chance(0.4) {
            dice.pick(&wrappers)
        } else {
            Wrapper::None
        };
        if wrapper == Wrapper::Router {
            // A route cannot know of the other's calls, so their destination must not mix them up.
            destinations
                .iter_mut()
                .for_each(|traits| traits.lands_late = false);
        }
        for traits in destinations.iter_mut().filter(|traits| traits.workers > 0) {
            // A queue must be able to serve one call from each of up to four sinkers in time.
            traits.per_call = (traits.per_call / 4).max(MILLI);
            traits.per_message /= 4;
        }
        let mut other = Traits::default();
        if wrapper == Wrapper::Stage {
            other = Traits {
                poison: 0.0,
                always_fail: 0.0,
                is_first_poison: false,
                repeats: Repeats::Applies,
                lands_late: false,
                ..dice.destination(timeout)
            };
        }
        let batch_len = dice.pick(&[1, 20, 100, 500, 500]);
        let streams = dice.pick(&[1, 1, 2, 4]);
        let ignores_rewrites = |traits: &Traits| traits.repeats != Repeats::Applies;
        let needs_poison_after = |traits: &Traits| traits.always_fail > 0.0 && !traits.is_suspected;
        Self {
            seed,
            partitions,
            other,
            replicas: dice.pick(&[1, streams.min(2)]),
            wrapper,
            has_order_by: can_partition && wrapper != Wrapper::Router && dice.chance(0.3),
            is_one_per_key: adapter == Adapter::Bulk
                && (destinations.iter().any(ignores_rewrites) || dice.chance(0.1)),
            streams,
            per_stream: dice.pick(&[100, 300, 600]) / streams.div_ceil(2),
            keys: dice.pick(&[0, 0, 1, 4, 50]),
            engine: Engine {
                batch_len,
                ..dice.pick(&[Engine::USUAL, Engine::USUAL, Engine::HASTY])
            },
            adapter,
            concurrency: dice.pick(&[
                Concurrency::Unset,
                Concurrency::Fixed(limit),
                Concurrency::Adaptive(limit),
            ]),
            chunk: dice.pick(&[usize::MAX, usize::MAX, 100, 7]),
            is_ordered: matches!(adapter, Adapter::Pool(_) | Adapter::Layered) || dice.chance(0.8),
            timeout,
            hold_limit: dice.pick(&[1, 10, 10, 10]) * SECOND,
            has_poison_after: destinations.iter().any(needs_poison_after) || dice.chance(0.3),
            divert_after: (partitions > 1 && dice.chance(0.5)).then(|| dice.millis(1e3, 3e4)),
            destinations,
        }
    }
}
