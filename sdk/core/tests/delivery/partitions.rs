use std::ops::Range;
use std::time::Duration;

use tokio::time::timeout;
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::testing::send;
use udsink::{Batch, BoxSinker, Item, Poison, convert};

use crate::engine::*;
use crate::model::*;
use crate::support::*;

const FOR_EVER: Range<Duration> = Duration::ZERO..Duration::MAX;

/// Ten tenants, of which the first `down` have the outage. Message `n` is for tenant `n % 10`.
fn tenants(down: usize, span: Range<Duration>, outage: Outage) -> Vec<Model> {
    let tenant = |number| Traits {
        per_call: 20 * MILLI,
        outages: Vec::from_iter((number < down).then(|| (span.clone(), outage))),
        ..Traits::default()
    };
    (0..10).map(tenant).map(Model::new).collect()
}

fn sink(tenants: &[Model], is_batch: bool, divert_after: Option<Duration>) -> BoxSinker {
    let tenants = tenants.to_vec();
    let tenant = move |item: &Item<i64>| tenants[item.value as usize % 10].clone();
    macro_rules! configured {
        ($sink:expr) => {{
            let sink = $sink.partition_by(|item| format!("tenant-{}", item.value % 10));
            let sink = sink.adaptive_concurrency(64).timeout(10 * SECOND);
            Box::new(match divert_after {
                Some(time) => sink.divert_after(time),
                None => sink,
            })
        }};
    }
    if is_batch {
        let handler = move |all: Batch<i64>| tenant(all.first()).batch(all);
        return configured!(udsink::batch(convert::i64, handler));
    }
    configured!(udsink::each(convert::i64, move |item| tenant(&item).each(item)))
}

const OUTAGES: [Outage; 5] = [
    Outage::Fails,
    Outage::Throttles,
    Outage::Hangs,
    Outage::AsksToWait(Duration::from_secs(5)),
    Outage::CallsAllPoison,
];

#[tokio::test(start_paused = true)]
async fn a_call_holds_one_partition_and_outcomes_keep_the_batchs_order() {
    let log = Log::new();
    let calls = log.clone();
    let sink = udsink::batch(convert::i64, async move |batch: Batch<i64>| {
        calls.push(Vec::from_iter(batch.values().copied()));
        match batch.first().value {
            1 => Err(Poison::new("bad").into()),
            2 => Err("down".into()),
            _ => Ok(()),
        }
    });
    let sink = sink.no_retry().partition_by(|item| match item.value {
        9 => explode(),
        value => value % 3,
    });
    let requests = ["0", "1", "x", "2", "3", "9", "5"];
    let requests = requests.map(|value| udsink::testing::request(value).keys([value]));
    assert_eq!(
        send(&sink, requests).await.types(),
        [
            Success, FallBack, FallBack, Failure, Success, Failure, Failure
        ]
    );
    assert_eq!(log.get(), [vec![0, 3], vec![1], vec![2, 5]]);

    // One key, whose order holds only within a partition.
    let types = send(&sink, keyed("...aaa").split_off(2)).await.types();
    assert_eq!(types, [Failure, Success, Success, Failure]);
}

#[tokio::test(start_paused = true)]
async fn one_tenants_trouble_does_not_slow_the_calls_to_the_others() {
    for outage in &OUTAGES[..4] {
        let tenants = tenants(1, FOR_EVER, *outage);
        let outcomes = send(&sink(&tenants, false, None), numbers(500)).await;
        for (outcome, message) in outcomes.iter().zip(0..) {
            assert_eq!(outcome.is_failure(), message % 10 == 0);
        }
        for tenant in &tenants[1..] {
            assert!(tenant.log().writes[49].0 <= 300 * MILLI, "{outage:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_partition_that_hangs_cannot_take_every_slot() {
    let sink = udsink::each(convert::i64, async |item: Item<i64>| match item.value {
        ..100 => std::future::pending().await,
        _ => Ok(()),
    });
    let sink = sink.partition_by(|item| item.value < 100).concurrency(8);
    let stuck = send(&sink, numbers(100));
    let other = timeout(SECOND, send(&sink, numbers(200).skip(100)));
    assert_eq!(
        tokio::join!(stuck, other).1.unwrap().types(),
        [Success; 100]
    );
}

#[tokio::test(start_paused = true)]
async fn with_divert_after_the_others_keep_their_rate_and_the_tenant_comes_back() {
    for is_batch in [false, true] {
        let rate = async |down, outage| {
            let tenants = tenants(down, SECOND / 10..20 * SECOND, outage);
            let sink = sink(&tenants, is_batch, Some(SECOND));
            // One message for each tenant in a batch keeps the test quick.
            let engine = Engine {
                batch_len: 10,
                ..Engine::USUAL
            };
            let fates = engine.run(&sink, numbers(13_000)).await;
            (tenants[1].rate(12 * SECOND..20 * SECOND), tenants, fates)
        };
        let (healthy, ..) = rate(0, Outage::Fails).await;
        for outage in OUTAGES
            .into_iter()
            .filter(|&outage| outage != Outage::CallsAllPoison)
        {
            let (kept, tenants, fates) = rate(1, outage).await;
            println!(
                "batch {is_batch}, {outage:?}: {:.2} of the rate",
                kept / healthy
            );
            assert!(kept >= 0.9 * healthy, "{outage:?}: {kept} of {healthy}");
            let log = tenants[0].log();
            let in_outage = |call: &&(Duration, _)| (16 * SECOND..20 * SECOND).contains(&call.0);
            assert!(
                log.calls.iter().filter(in_outage).count() <= 4,
                "{outage:?}"
            );
            let reasons = Vec::from_iter(fates.iter().map(|fate| fate.outcome.reason()));
            assert!(
                reasons
                    .iter()
                    .zip(0..)
                    .all(|(reason, at)| reason.is_none() || at % 10 == 0)
            );
            let reason = reasons.iter().flatten().next().unwrap();
            assert!(reason.starts_with("the partition `tenant-0` has stored nothing for 1s"));
            // After a hang of 10 s, the next probe is due only after 190 s.
            let is_back = reasons[reasons.len() - 10].is_none();
            assert_eq!(is_back, outage != Outage::Hangs, "{outage:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_tenant_whose_budget_is_spent_counts_as_down() {
    let tenants = tenants(1, FOR_EVER, Outage::CallsAllPoison);
    let fates = Engine::USUAL
        .run(&sink(&tenants, false, Some(SECOND)), numbers(30_000))
        .await;
    assert_eq!(tally(&fates), (27_000, 3000));
    assert!(
        tenants[0].elapsed() < 60 * SECOND,
        "{:?}",
        tenants[0].elapsed()
    );
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_all_tenants_costs_at_most_the_batch_in_which_it_began() {
    for (is_batch, outage) in [false, true]
        .into_iter()
        .flat_map(|is| [0, 1, 2].map(|at| (is, OUTAGES[at])))
    {
        for start in [0, 30, 70] {
            let tenants = tenants(10, start * MILLI..60 * SECOND, outage);
            let fates = Engine::USUAL
                .run(&sink(&tenants, is_batch, Some(SECOND)), numbers(2500))
                .await;
            let spoilt = fates.chunks(500).filter(|batch| tally(batch).1 > 0);
            let most = usize::from(start > 0);
            assert!(spoilt.count() <= most, "{outage:?} from {start} ms");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_with_only_the_tenant_that_is_down_is_diverted_too() {
    let tenants = tenants(1, FOR_EVER, Outage::Fails);
    let sink = sink(&tenants, true, Some(SECOND));
    assert_eq!(send(&sink, ["1"]).await.types(), [Success]);
    let outcomes = send(&sink, ["0", "10"]).await;
    assert_eq!(outcomes[1].reason_kind(), Some("partition_down"));
    assert!(
        outcomes[1]
            .reason()
            .unwrap()
            .ends_with(": connection refused")
    );
    assert_eq!(tenants[1].log().writes.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_paused_partition_is_handed_back_at_the_hold_limit() {
    let tenants = tenants(1, FOR_EVER, Outage::AsksToWait(3600 * SECOND));
    let sink = sink(&tenants, false, None);
    for (message, expected) in [("0", Failure), ("1", Success), ("10", Failure)] {
        assert_eq!(send(&sink, [message]).await.types(), [expected]);
    }
    assert_eq!(tenants[0].elapsed().as_secs(), 20);
}
