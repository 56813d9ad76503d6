//! Random trees of adapters and combinators, over destinations that fail, panic and stall.
//! The faults depend on the engine's count of retries, so no adapter retries by itself.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use tokio::sync::mpsc;
use tower::timeout::TimeoutLayer;
use udsink::testing::{Engine, Fate};
use udsink::{Batch, BoxError, Datum, FanOut, Grouping, Item, Poison, Response, Router};
use udsink::{SinkRequest, Sinker, Unmatched, Worker, convert};

use crate::support::*;

#[derive(Debug, Clone)]
enum Tree {
    Bare,
    Batch {
        chunk: usize,
    },
    Each {
        concurrency: usize,
    },
    Pool(Grouping),
    Router(Box<[Tree; 2]>),
    /// Two required branches, and a best-effort one.
    FanOut(Box<[Tree; 3]>),
    TimeOut(Box<Tree>),
}

fn trees() -> impl Strategy<Value = Tree> {
    let leaves = prop_oneof![
        Just(Tree::Bare),
        (1..8usize).prop_map(|chunk| Tree::Batch { chunk }),
        (1..5usize).prop_map(|concurrency| Tree::Each { concurrency }),
        select(&[Grouping::Key, Grouping::RoundRobin, Grouping::All][..]).prop_map(Tree::Pool),
    ];
    leaves.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            [inner.clone(), inner.clone()].prop_map(|routes| Tree::Router(routes.into())),
            [inner.clone(), inner.clone(), inner.clone()].prop_map(|all| Tree::FanOut(all.into())),
            inner.prop_map(|tree| Tree::TimeOut(tree.into())),
        ]
    })
}

/// A destination, named by its path in the tree.
#[derive(Clone)]
struct Destination {
    seed: u64,
    path: String,
    stored: Log<(String, i64)>,
}

impl Destination {
    fn below(&self, step: usize) -> Self {
        Self {
            path: format!("{}{step}", self.path),
            ..self.clone()
        }
    }

    fn roll(&self, what: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.seed, &self.path, what).hash(&mut hasher);
        hasher.finish()
    }

    /// Whatever befalls a message on its way in. Every fault but poison passes in the end.
    async fn judge(&self, datum: &Datum) -> Result<i64, BoxError> {
        let (number, retries) = (convert::i64(datum)?, datum.retry_count().unwrap());
        match self.roll((number, retries)) % 24 {
            _ if self.roll(number).is_multiple_of(30) => return Err(Poison::new("bad").into()),
            _ if retries >= 4 => {}
            0 | 1 => return Err("down".into()),
            2 => explode(),
            millis @ 3..12 => tokio::time::sleep(Duration::from_millis(millis)).await,
            _ => {}
        }
        Ok(number)
    }

    fn store(&self, numbers: impl IntoIterator<Item = i64>) {
        self.stored.extend(
            numbers
                .into_iter()
                .map(|number| (self.path.clone(), number)),
        );
    }
}

/// It gives up at the first error, and leaves the rest for the SDK to correct.
#[udsink::async_trait]
impl Sinker for Destination {
    async fn sink(&self, mut input: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        let mut responses = Vec::new();
        while let Some(request) = input.recv().await {
            let id = request.id.clone();
            match self.judge(&request.into()).await {
                Ok(number) => {
                    self.store([number]);
                    responses.insert(0, Response::ok(id));
                }
                Err(error) if Poison::is_in(&*error) => responses.push(Response::fallback(id)),
                Err(_) => break,
            }
        }
        responses
    }
}

struct Buffered {
    destination: Destination,
    buffer: Vec<i64>,
    retries: u32,
}

impl Worker for Buffered {
    async fn write(&mut self, datum: &Datum) -> Result<(), BoxError> {
        self.retries = datum.retry_count().unwrap();
        self.buffer.push(self.destination.judge(datum).await?);
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), BoxError> {
        if self.retries < 4
            && self
                .destination
                .roll((&self.buffer, self.retries))
                .is_multiple_of(6)
        {
            return Err("cannot flush".into());
        }
        self.destination.store(self.buffer.drain(..));
        Ok(())
    }
}

impl Tree {
    fn build(&self, destination: Destination) -> Box<dyn Sinker + Send + Sync> {
        match *self {
            Self::Bare => Box::new(destination),
            Self::Batch { chunk } => {
                let sinker = udsink::batch(convert::i64, async move |batch: Batch<i64>| {
                    for item in batch.iter() {
                        destination.judge(&item.datum).await?;
                    }
                    destination.store(batch.values().copied());
                    Ok(())
                });
                Box::new(sinker.chunks(chunk, usize::MAX).no_retry())
            }
            Self::Each { concurrency } => {
                let sinker = udsink::each(convert::i64, async move |item: Item<i64>| {
                    destination.store([destination.judge(&item.datum).await?]);
                    Ok(())
                });
                Box::new(sinker.concurrency(concurrency).no_retry())
            }
            Self::Pool(grouping) => Box::new(
                udsink::pool(2, grouping, async move |number| {
                    let destination = if grouping == Grouping::All {
                        destination.below(number)
                    } else {
                        destination
                    };
                    Ok(Buffered {
                        destination,
                        buffer: Vec::new(),
                        retries: 0,
                    })
                })
                .no_retry(),
            ),
            Self::Router(ref routes) => {
                let [first, second] =
                    [0, 1].map(|step| routes[step].build(destination.below(step)));
                let router = Router::new(Unmatched::Retry).route("[ab]", first).unwrap();
                Box::new(router.route_if(|_| true, second))
            }
            Self::FanOut(ref branches) => {
                let [first, second, extra] =
                    [0, 1, 2].map(|step| branches[step].build(destination.below(step)));
                Box::new(FanOut::new(first).required(second).best_effort(extra))
            }
            Self::TimeOut(ref tree) => {
                let layer = TimeoutLayer::new(Duration::from_millis(25));
                Box::new(
                    udsink::layered(tree.build(destination))
                        .layer(layer)
                        .no_retry(),
                )
            }
        }
    }

    /// The destinations that must have a message with this key before it succeeds.
    fn owes(&self, path: &str, key: char) -> Vec<String> {
        let below = |trees: &[Tree], step: usize| trees[step].owes(&format!("{path}{step}"), key);
        match self {
            Self::Pool(Grouping::All) => vec![format!("{path}0"), format!("{path}1")],
            Self::Router(routes) => below(&**routes, usize::from(!matches!(key, 'a' | 'b'))),
            Self::FanOut(branches) => [below(&**branches, 0), below(&**branches, 1)].concat(),
            Self::TimeOut(tree) => tree.owes(path, key),
            _ => vec![path.to_owned()],
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn nothing_is_lost_or_reordered(tree in trees(), keys in "[abcd.]{1,30}", batch_size in 1..20usize, seed: u64) {
        let stored = Log::new();
        let root = tree.build(Destination { seed, path: String::new(), stored: stored.clone() });
        // A panic in a bare sinker at the very top is meant to stop the server.
        let root = udsink::layered(root).no_retry();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        let deliveries = runtime.block_on(Engine::new(root).batch_size(batch_size).retries(4).run(keyed(&keys)));

        prop_assert_eq!(deliveries.len(), keys.len());
        let mut writes = HashMap::<String, Vec<i64>>::new();
        for (path, number) in stored.get() {
            writes.entry(path).or_default().push(number);
        }
        for ((delivery, key), number) in deliveries.iter().zip(keys.chars()).zip(0..) {
            let owed = tree.owes("", key);
            let is_poison = |path: &String| Destination { seed, path: path.clone(), stored: Log::new() }.roll(number).is_multiple_of(30);
            match delivery.fate {
                Fate::Success => prop_assert!(owed.iter().all(|path| writes.get(path).is_some_and(|all| all.contains(&number)))),
                Fate::Fallback => prop_assert!(owed.iter().any(is_poison)),
                _ => prop_assert!(false, "{delivery:?}"),
            }
        }
        for key in ['a', 'b', 'c', 'd'] {
            for written in tree.owes("", key).iter().filter_map(|path| writes.get(path)) {
                let of_key = written.iter().filter(|&&number| keys.as_bytes()[number as usize] == key as u8);
                // Duplicates are allowed, so the first writes must be in order, and the last too.
                let (mut early, mut late) = (HashSet::new(), HashSet::new());
                prop_assert!(of_key.clone().filter(|&number| early.insert(number)).is_sorted());
                prop_assert!(of_key.rev().filter(|&number| late.insert(number)).is_sorted_by(|a, b| a > b));
            }
        }
    }
}
