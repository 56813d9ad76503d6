//! A seed draws a destination, a load and a sink. Every seed must be safe, and finish in time.
//!
//! `SEEDS=0..20000 cargo test --test delivery simulation` runs other seeds than the usual ones.

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, timeout};
use udsink::ResponseType::Success;
use udsink::testing::request;
use udsink::{Batch, BoxError, BoxSinker, Datum, Grouping, Item, Retry, Worker, convert};

use crate::engine::{Engine, Fate};
use crate::model::*;

const USUAL_SEEDS: &str = "0..400";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Adapter {
    Each,
    /// `batch`, with one result for the call.
    Atomic,
    /// `batch`, with a result for each message.
    Bulk,
    /// `layered` around a sinker that gives an outcome for each message.
    Layered,
    Pool(usize),
}

#[derive(Debug, Clone, Copy)]
enum Concurrency {
    Unset,
    Fixed(usize),
    Adaptive(usize),
}

#[derive(Debug, Clone)]
struct World {
    seed: u64,
    /// One for each partition.
    destinations: Vec<Traits>,
    streams: usize,
    per_stream: usize,
    keys: usize,
    engine: Engine,
    adapter: Adapter,
    concurrency: Concurrency,
    chunk: usize,
    is_ordered: bool,
    timeout: Duration,
    hold_limit: Duration,
    has_poison_after: bool,
    divert_after: Option<Duration>,
}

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
        }
    }
}

impl World {
    fn draw(seed: u64) -> Self {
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
        let mut destinations: Vec<_> = (0..partitions).map(|_| dice.destination(timeout)).collect();
        if adapter == Adapter::Layered {
            // A sinker's outcomes cannot say "slow down", so overload would look like bad messages.
            (destinations[0].slots, destinations[0].quota) = (Vec::new(), None);
            destinations[0].stray_refusals = 0.0;
        }
        let streams = dice.pick(&[1, 1, 2, 4]);
        let world = Self {
            seed,
            streams,
            per_stream: dice.pick(&[100, 300, 600]) / streams.div_ceil(2),
            keys: dice.pick(&[0, 0, 1, 4, 50]),
            engine: Engine {
                batch_len: dice.pick(&[20, 100, 500, 500]),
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
            has_poison_after: destinations.iter().any(|traits| traits.always_fail > 0.0)
                || dice.chance(0.3),
            divert_after: (partitions > 1 && dice.chance(0.5)).then(|| dice.millis(1e3, 3e4)),
            destinations,
        };
        world.with_something_to_store()
    }

    /// A destination that fails every message that it has ever been given cannot be told from one
    /// that is down. So one that is given no good message in the first batch fails none for ever.
    fn with_something_to_store(mut self) -> Self {
        let first_batch = 0..self.engine.batch_len.min(self.per_stream) as i64;
        for number in 0..self.destinations.len() {
            let traits = &self.destinations[number];
            let is_good = |message| !traits.is_poison(message) && !traits.always_fails(message);
            if !(first_batch.clone()).any(|one| self.partition(one) == number && is_good(one)) {
                self.destinations[number].always_fail = 0.0;
            }
        }
        self
    }

    fn partition(&self, message: i64) -> usize {
        (roll((self.seed, "partition", message)) * self.destinations.len() as f64) as usize
    }

    /// No two streams share a key, as with the partitions of a source.
    fn key(&self, message: i64) -> Option<String> {
        let key = (roll((self.seed, "key", message)) * self.keys as f64) as usize;
        (self.keys > 0).then(|| format!("{}-{key}", message as usize / self.per_stream))
    }

    fn sink(&self, models: &[Model]) -> BoxSinker {
        let mut retry = Retry::default().hold_limit(self.hold_limit);
        if self.has_poison_after {
            retry = retry.poison_after(5);
        }
        let (world, all) = (self.clone(), models.to_vec());
        let model = move |message: i64| all[world.partition(message)].clone();
        let of_call = model.clone();
        let of_call = move |batch: &Batch<i64>| of_call(batch.first().value);
        macro_rules! configured {
            ($sink:expr) => {{
                let sink = $sink.timeout(self.timeout).retry(retry);
                let sink = match self.concurrency {
                    Concurrency::Unset => sink,
                    Concurrency::Fixed(limit) => sink.concurrency(limit),
                    Concurrency::Adaptive(max) => sink.adaptive_concurrency(max),
                };
                if self.is_ordered {
                    sink
                } else {
                    sink.unordered()
                }
            }};
        }
        macro_rules! partitioned {
            ($sink:expr) => {{
                let (mut sink, world) = (configured!($sink), self.clone());
                if models.len() > 1 {
                    sink = sink.partition_by(move |item| world.partition(item.value));
                }
                Box::new(match self.divert_after {
                    Some(time) => sink.divert_after(time),
                    None => sink,
                })
            }};
        }
        let each = model.clone();
        let bulk = of_call.clone();
        let atomic = udsink::batch(convert::i64, move |batch| of_call(&batch).batch(batch));
        let chunk = self.chunk;
        match self.adapter {
            Adapter::Each => {
                let handler = move |item: Item<i64>| each(item.value).each(item);
                partitioned!(udsink::each(convert::i64, handler))
            }
            Adapter::Atomic => partitioned!(atomic.chunks(chunk, usize::MAX)),
            Adapter::Bulk => partitioned!(
                udsink::batch(convert::i64, move |batch| bulk(&batch).bulk(batch))
                    .chunks(chunk, usize::MAX)
            ),
            Adapter::Layered => {
                let model = model(0);
                let inner = udsink::from_fn(async move |datums: udsink::Datums| {
                    let messages = datums.iter().map(convert::i64);
                    let messages = messages.collect::<Result<Vec<_>, _>>()?;
                    model.receive(messages.len()).await?;
                    let store = |&message: &i64| match model.judge(message) {
                        Ok(()) => {
                            model.write(message);
                            udsink::Outcome::success()
                        }
                        Err(error) if udsink::Poison::is_in(&*error) => udsink::Outcome::fallback(),
                        Err(error) => udsink::Outcome::failure(error),
                    };
                    Ok(messages.iter().map(store).collect())
                });
                Box::new(configured!(
                    udsink::layered(inner).chunks(chunk, usize::MAX)
                ))
            }
            Adapter::Pool(size) => {
                let model = model(0);
                let factory = async move |_| Ok(Buffered(model, Vec::new()));
                let pool = udsink::pool(size, Grouping::Key, factory);
                Box::new(pool.timeout(self.timeout).retry(retry))
            }
        }
    }

    /// Three times what sending one message at a time takes, plus the outages and an allowance for
    /// each hang and each message that can never be stored.
    fn time_allowed(&self, models: &[Model]) -> Duration {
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

    async fn run(&self) {
        let models: Vec<_> = self.destinations.iter().cloned().map(Model::new).collect();
        let (sink, start) = (self.sink(&models), Instant::now());
        let stream = |number: usize| {
            let messages = (number * self.per_stream..).take(self.per_stream);
            let request =
                |message: usize| request(message.to_string()).keys(self.key(message as i64));
            self.engine.run_unbounded(&*sink, messages.map(request))
        };
        // The allowance grows with each hang, so this only ends a run that is stuck.
        let most = 10 * self.time_allowed(&models) + 36_000 * SECOND;
        let fates = timeout(most, join_all((0..self.streams).map(stream))).await;
        let fates = fates.expect("it never finishes").concat();
        let (took, allowed) = (start.elapsed(), self.time_allowed(&models));
        assert!(took <= allowed, "it took {took:?} of {allowed:?}");
        self.check_fates(&models, &fates, start);
        self.check_order(&models, &fates);
        if let (Concurrency::Fixed(most) | Concurrency::Adaptive(most), false) =
            (self.concurrency, matches!(self.adapter, Adapter::Pool(_)))
        {
            assert!(
                models
                    .iter()
                    .all(|model| model.log().most_in_flight <= most)
            );
        }
    }

    fn check_fates(&self, models: &[Model], fates: &[Fate], start: Instant) {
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

    fn check_order(&self, models: &[Model], fates: &[Fate]) {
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

struct Buffered(Model, Vec<i64>);

impl Worker for Buffered {
    async fn write(&mut self, datum: &Datum) -> Result<(), BoxError> {
        let message = convert::i64(datum)?;
        self.0.judge(message).map(|()| self.1.push(message))
    }

    async fn flush(&mut self) -> Result<(), BoxError> {
        match std::mem::take(&mut self.1)[..] {
            [] => Ok(()),
            ref messages => self.0.atomic(messages).await,
        }
    }
}

#[test]
fn every_seed_is_safe_and_finishes() {
    let seeds = std::env::var("SEEDS").unwrap_or(USUAL_SEEDS.into());
    let (first, end) = seeds
        .split_once("..")
        .expect("SEEDS is a range such as 0..1000");
    let fails = |&seed: &u64| {
        let world = World::draw(seed);
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        let run = AssertUnwindSafe(|| runtime.block_on(world.run()));
        let report = |_: &_| eprintln!("seed {seed} failed: {world:?}\n");
        std::panic::catch_unwind(run).inspect_err(report).is_err()
    };
    let failed: Vec<_> = (first.parse().unwrap()..end.parse().unwrap())
        .filter(fails)
        .collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
