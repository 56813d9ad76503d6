//! A seed draws a destination, a load and a sink. Every seed must be safe, and finish in time.
//!
//! `SEEDS=0..20000 cargo test --test delivery simulation` runs other seeds than the usual ones.

mod checks;
mod draw;
mod sink;

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};
use udsink::testing::request;

use crate::engine::Engine;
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

/// What goes around the adapter.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Wrapper {
    None,
    /// Two routes to one destination, chosen by the message and not by its key.
    Router,
    /// The other branch has a destination with no faults.
    FanOut,
    Layered,
    LayeredFanOut,
    /// Its handler has a destination of its own, and leaves the value as it is.
    Stage,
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
    /// One for each partition, or one host for them all.
    destinations: Vec<Traits>,
    partitions: usize,
    /// The destination of a fan-out's other branch, or of a stage's handler.
    other: Traits,
    /// Each has a sink of its own, and they take the streams in turn.
    replicas: usize,
    wrapper: Wrapper,
    has_order_by: bool,
    is_one_per_key: bool,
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

impl World {
    fn partition(&self, message: i64) -> usize {
        (roll((self.seed, "partition", message)) * self.partitions as f64) as usize
    }

    fn host(&self, message: i64) -> usize {
        self.partition(message) % self.destinations.len()
    }

    fn is_on_first_route(&self, message: i64) -> bool {
        roll((self.seed, "route", message)) < 0.8
    }

    /// No two streams share a key, as with the partitions of a source.
    fn key(&self, message: i64) -> Option<String> {
        let key = (roll((self.seed, "key", message)) * self.keys as f64) as usize;
        (self.keys > 0).then(|| format!("{}-{key}", message as usize / self.per_stream))
    }

    /// With `order_by`, the key that the engine sends has nothing to do with the order.
    fn engine_key(&self, message: i64) -> Option<String> {
        if self.has_order_by {
            return Some((message % 3).to_string());
        }
        self.key(message)
    }

    async fn run(&self) {
        let models: Vec<_> = self.destinations.iter().cloned().map(Model::new).collect();
        let other = Model::new(self.other.clone());
        let sinks = Vec::from_iter((0..self.replicas).map(|_| self.sink(&models, &other)));
        let start = Instant::now();
        let stream = |number: usize| {
            let messages = (number * self.per_stream..).take(self.per_stream);
            let request =
                |message: usize| request(message.to_string()).keys(self.engine_key(message as i64));
            let sink = &*sinks[number % self.replicas];
            self.engine.run_unbounded(sink, messages.map(request))
        };
        // The allowance grows with each hang, so this only ends a run that is stuck.
        let most = 10 * self.time_allowed(&models, &other) + 36_000 * SECOND;
        let fates = timeout(most, join_all((0..self.streams).map(stream))).await;
        let fates = fates.expect("it never finishes").concat();
        let took = start.elapsed();
        let allowed = self.time_allowed(&models, &other);
        assert!(took <= allowed, "it took {took:?} of {allowed:?}");
        // The calls that were given up may still land.
        sleep(self.timeout).await;
        self.check_fates(&models, &fates, start);
        for model in &models {
            self.check_sends(model, &fates, start);
            self.check_last_writes(model, &fates);
            self.check_concurrency(model);
        }
        self.check_other(&other, &fates);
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
