//! For any seed, the mirror ends with the source's rows.
//!
//! The seeds go from `MIRROR_FIRST_SEED`, or 0, to below `MIRROR_SEEDS`, or 20.

use fastrand::Rng;
use serde_json::Value;
use udsink::BoxSinker;
use udsink_testkit::postgres::Cluster;

use crate::model::{Delivery, Event, Source, TABLES};
use crate::support::{mirror, plain_user, rows, send};

/// Sends events in batches of one size, and gives the indexes of those that were diverted.
async fn deliver(sink: &BoxSinker, all: &[Event], order: &[usize], size: usize) -> Vec<usize> {
    let mut diverted = Vec::new();
    for batch in order.chunks(size) {
        let events: Vec<Value> = batch.iter().map(|&at| all[at].json.clone()).collect();
        for (&at, result) in batch.iter().zip(send(sink, &events).await) {
            if result.contains("lacks the unchanged") {
                diverted.push(at);
            } else {
                assert!(result == "ok" || result.contains("cannot tell"), "{result}");
            }
        }
    }
    diverted
}

/// The events that `is_mine` picks, in order. Between them, older ones come again, singly or in runs.
fn with_replays(rng: &mut Rng, all: &[Event], is_mine: impl Fn(&Event) -> bool) -> Vec<usize> {
    let mine = Vec::from_iter((0..all.len()).filter(|&at| is_mine(&all[at])));
    let mut order = Vec::new();
    for (place, &at) in mine.iter().enumerate() {
        if !all[at].is_missed {
            order.push(at);
        }
        match rng.u32(0..25) {
            0 => order.extend(&mine[rng.usize(..=place)..=place]),
            1..5 => order.push(mine[rng.usize(..=place)]),
            _ => {}
        }
    }
    order
}

async fn check(delivery: Delivery) {
    let cluster = Cluster::new();
    let mut url = plain_user(&cluster);
    if delivery != Delivery::Checked {
        url = cluster.url();
    }
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    for seed in setting("MIRROR_FIRST_SEED", 0)..setting("MIRROR_SEEDS", 20) {
        // A table that is made again starts with no positions.
        cluster.query(&format!(
            "SET ROLE app; DROP TABLE IF EXISTS parents, children; {TABLES}"
        ));
        let source = Source::run(seed, delivery);
        let all = &source.events;
        let rng = &mut Rng::with_seed(seed);
        let size = [1, 2, 7, 30, 500][rng.usize(..5)];
        let mut shuffled = Vec::from_iter(0..all.len());
        rng.shuffle(&mut shuffled);
        let shares = match delivery {
            Delivery::Checked => [with_replays(rng, all, |_| true), Vec::new()],
            Delivery::Lossy => [false, true].map(|it| with_replays(rng, all, |e| e.is_child == it)),
            Delivery::Shuffled => [
                shuffled[..all.len() * 2 / 3].to_vec(),
                shuffled[all.len() / 3..].to_vec(),
            ],
        };

        let replicas = [mirror(&url), mirror(&url)];
        let (first, second) = tokio::join!(
            deliver(&replicas[0], all, &shares[0], size),
            deliver(&replicas[1], all, &shares[1], size)
        );
        let mut dead_letters = [first, second].concat();
        dead_letters.sort();
        let is_whole = delivery != Delivery::Shuffled && !all.iter().any(|it| it.is_missed);
        assert!(
            !is_whole || dead_letters.is_empty(),
            "seed {seed} diverted {dead_letters:?}"
        );
        if delivery == Delivery::Shuffled {
            deliver(&replicas[0], all, &dead_letters, size).await;
        }
        let expected = [source.rows(false), source.rows(true)];
        let stored = || [rows(&cluster, "parents"), rows(&cluster, "children")];
        let log = Vec::from_iter(all.iter().map(|event| event.json.to_string())).join("\n");
        assert_eq!(stored(), expected, "seed {seed}: {shares:?} of\n{log}");

        // Any of them may come again, to both replicas at once.
        let (first, second) = shuffled.split_at(all.len() / 2);
        tokio::join!(
            deliver(&replicas[0], all, &first[..rng.usize(..=first.len())], 50),
            deliver(&replicas[1], all, second, 20)
        );
        assert_eq!(stored(), expected, "seed {seed}, after a replay");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
async fn in_commit_order_with_foreign_keys_checked() {
    check(Delivery::Checked).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
async fn with_a_replica_for_each_table_and_missed_changes() {
    check(Delivery::Lossy).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run `.ci/run servers/postgres`"]
async fn in_any_order_with_two_replicas() {
    check(Delivery::Shuffled).await;
}
