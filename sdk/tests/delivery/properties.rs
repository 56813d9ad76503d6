//! Every option of the driver, against handlers that fail, throttle, stall and panic.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tower::timeout::TimeoutLayer;
use udsink::testing::{Engine, Fate};
use udsink::{Batch, BoxError, BoxSinker, Item, Poison, Retry, Throttled, convert};

use crate::support::*;

#[derive(Debug, Clone, Copy)]
enum Handler {
    Each,
    Atomic { chunk: usize },
    PerItem { chunk: usize },
}

#[derive(Debug, Clone, Copy)]
struct Options {
    handler: Handler,
    limit: usize,
    is_adaptive: bool,
    is_ordered: bool,
    hold_limit: Option<u64>,
}

prop_compose! {
    fn options()(
        handler in prop_oneof![
            Just(Handler::Each),
            (1..12usize).prop_map(|chunk| Handler::Atomic { chunk }),
            (1..12usize).prop_map(|chunk| Handler::PerItem { chunk }),
        ],
        limit in 1..9usize,
        is_adaptive: bool,
        is_ordered: bool,
        hold_limit in proptest::option::weighted(0.8, prop_oneof![Just(60), Just(10_000)]),
    ) -> Options {
        Options { handler, limit, is_adaptive, is_ordered, hold_limit }
    }
}

#[derive(Clone)]
struct Destination {
    seed: u64,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    tries: HashMap<i64, u32>,
    written: Vec<i64>,
    in_flight: usize,
    most_in_flight: usize,
    /// The keys of the calls under way, and whether two ever shared one.
    busy_keys: HashSet<Vec<u8>>,
    has_overlapped: bool,
}

/// Counts a call as under way until it ends or is cancelled.
struct InFlight(Destination, HashSet<Vec<u8>>);

impl Drop for InFlight {
    fn drop(&mut self) {
        let mut state = self.0.state.lock().unwrap();
        state.in_flight -= 1;
        state.busy_keys.retain(|key| !self.1.contains(key));
    }
}

impl Destination {
    fn roll(&self, what: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.seed, what).hash(&mut hasher);
        hasher.finish()
    }

    fn is_bad(&self, value: i64) -> bool {
        self.roll(value).is_multiple_of(15)
    }

    fn enter<'a>(&self, items: impl Iterator<Item = &'a Item<i64>>) -> InFlight {
        let keys: HashSet<_> = items.filter_map(|item| item.datum.ordering_key()).collect();
        let mut state = self.state.lock().unwrap();
        state.in_flight += 1;
        state.most_in_flight = state.most_in_flight.max(state.in_flight);
        state.has_overlapped |= !state.busy_keys.is_disjoint(&keys);
        state.busy_keys.extend(keys.iter().cloned());
        InFlight(self.clone(), keys)
    }

    /// Every fault but poison passes in the end.
    async fn judge(&self, value: i64) -> Result<(), BoxError> {
        let tries = {
            let mut state = self.state.lock().unwrap();
            *state
                .tries
                .entry(value)
                .and_modify(|tries| *tries += 1)
                .or_default()
        };
        let millis = Duration::from_millis;
        match self.roll((value, tries)) % 16 {
            _ if self.is_bad(value) => return Err(Poison::new(value.to_string()).into()),
            _ if tries >= 4 => {}
            0 | 1 => return Err("down".into()),
            2 => return Err(Throttled::new("busy").into()),
            3 => return Err(Throttled::new("busy").retry_after(millis(100)).into()),
            4 => explode(),
            5 => std::future::pending().await,
            wait => tokio::time::sleep(millis(wait)).await,
        }
        Ok(())
    }

    fn write(&self, value: i64) {
        self.state.lock().unwrap().written.push(value);
    }
}

fn build(options: Options, destination: Destination) -> BoxSinker {
    macro_rules! configured {
        ($sink:expr) => {{
            let mut sink = $sink.layer(TimeoutLayer::new(Duration::from_secs(1)));
            sink = match options.is_adaptive {
                true => sink.adaptive_concurrency(options.limit),
                false => sink.concurrency(options.limit),
            };
            if let Some(millis) = options.hold_limit {
                sink = sink.retry(Retry::default().hold_limit(Duration::from_millis(millis)));
            }
            Box::new(if options.is_ordered {
                sink
            } else {
                sink.unordered()
            })
        }};
    }
    match options.handler {
        Handler::Each => configured!(udsink::each(convert::i64, async move |item: Item<i64>| {
            let _call = destination.enter([&item].into_iter());
            destination
                .judge(item.value)
                .await
                .map(|()| destination.write(item.value))
        })),
        Handler::Atomic { chunk } => configured!(
            udsink::batch(convert::i64, async move |batch: Batch<i64>| {
                let _call = destination.enter(batch.iter());
                for &value in batch.values() {
                    destination.judge(value).await?;
                }
                batch.values().for_each(|&value| destination.write(value));
                Ok(())
            })
            .chunks(chunk, usize::MAX)
        ),
        Handler::PerItem { chunk } => configured!(
            udsink::batch(convert::i64, async move |batch: Batch<i64>| {
                let (_call, mut results) = (destination.enter(batch.iter()), Vec::new());
                for &value in batch.values() {
                    results.push(
                        destination
                            .judge(value)
                            .await
                            .map(|()| destination.write(value)),
                    );
                }
                Ok(results)
            })
            .chunks(chunk, usize::MAX)
        ),
    }
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Config::default() })]

    #[test]
    fn nothing_is_lost_or_reordered_and_the_limit_holds(options in options(), keys in "[abcd.]{1,40}", batch_size in 1..40usize, seed: u64) {
        let destination = Destination { seed, state: Arc::default() };
        let engine = Engine::new(build(options, destination.clone())).batch_size(batch_size).retries(1000);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        let deliveries = runtime.block_on(engine.run(keyed(&keys)));

        let state = destination.state.lock().unwrap();
        prop_assert_eq!(deliveries.len(), keys.len());
        for (delivery, value) in deliveries.iter().zip(0..) {
            let fate = if destination.is_bad(value) { Fate::Fallback } else { Fate::Success };
            prop_assert_eq!(delivery.fate, fate, "{:?}", delivery);
            prop_assert_eq!(state.written.contains(&value), fate == Fate::Success);
        }
        prop_assert!(state.most_in_flight <= options.limit);
        if options.is_ordered {
            prop_assert!(!state.has_overlapped);
            for key in *b"abcd" {
                let mut seen = HashSet::new();
                let of_key = state.written.iter().filter(|&&value| keys.as_bytes()[value as usize] == key);
                let last_writes = of_key.rev().filter(|&value| seen.insert(value));
                prop_assert!(last_writes.is_sorted_by(|later, earlier| later > earlier));
            }
        } else if !matches!(options.handler, Handler::PerItem { .. }) {
            prop_assert_eq!(state.written.len(), HashSet::<&i64>::from_iter(&state.written).len());
        }
    }
}
