//! Sinks with many partitions.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use udsink::ResponseType::{Failure, Success};
use udsink::testing::send;
use udsink::{BoxSinker, Item, convert};

use crate::engine::*;
use crate::model::*;
use crate::support::*;

const DIVERT_AFTER: Duration = Duration::from_secs(10);

/// Message `n` is for tenant `n % tenants`, and all are on one host.
fn on_one_host(host: &Model, tenants: i64, is_adaptive: bool) -> BoxSinker {
    let host = host.clone();
    let sink = udsink::each(convert::i64, move |item| host.each(item));
    let mut sink = sink.partition_by(move |item| item.value % tenants);
    if is_adaptive {
        sink = sink.adaptive_concurrency(64);
    }
    Box::new(sink.timeout(10 * SECOND).divert_after(DIVERT_AFTER))
}

#[tokio::test(start_paused = true)]
async fn tenants_that_share_a_quota_are_seldom_refused_and_never_diverted() {
    let mut misses = Vec::new();
    for engine in Engine::all_sizes() {
        for rate in [5, 100] {
            for quota in [
                Quota::Bucket { burst: 1 },
                Quota::Bucket { burst: rate },
                Quota::FixedWindow,
                Quota::SlidingWindow,
            ] {
                let host = Model::new(Traits {
                    per_call: 20 * MILLI,
                    quota: Some((rate, quota)),
                    ..Traits::default()
                });
                let messages = numbers(if rate == 5 { 1000 } else { 3000 });
                let fates = engine.run(&on_one_host(&host, 1000, false), messages).await;
                let (refused, diverted) = (host.refused_share(), tally(&fates).1);
                let used = host.rate(Duration::ZERO..host.elapsed()) / f64::from(rate);
                let figures = format!(
                    "batches of {}, {rate}/s, {quota:?}: {used:.2} used, {refused:.3} refused, {diverted} diverted",
                    engine.batch_len
                );
                println!("{figures}");
                misses.extend((refused > 0.1 || diverted > 0 || used < 0.45).then_some(figures));
            }
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[tokio::test(start_paused = true)]
async fn a_host_that_is_down_from_the_start_and_then_has_a_quota_costs_nothing() {
    for engine in &Engine::all_sizes()[1..] {
        for outage in [Outage::Fails, Outage::Throttles, Outage::Hangs] {
            for tenants in [30, 900] {
                let host = Model::new(Traits {
                    per_call: 20 * MILLI,
                    quota: Some((5, Quota::FixedWindow)),
                    outages: vec![(Duration::ZERO..120 * SECOND, outage)],
                    ..Traits::default()
                });
                let fates = engine
                    .run(&on_one_host(&host, tenants, false), numbers(900))
                    .await;
                assert_eq!(tally(&fates), (900, 0), "{engine:?}, {outage:?}, {tenants}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_tenant_is_back_at_its_first_probe() {
    for (engine, outage) in [
        (0, Outage::Fails),
        (1, Outage::Fails),
        (1, Outage::Hangs),
        (2, Outage::Hangs),
    ] {
        let tenant = Model::new(Traits {
            per_call: 3 * SECOND,
            outages: vec![(Duration::ZERO..30 * SECOND, outage)],
            ..Traits::default()
        });
        let slow = tenant.clone();
        let sink = udsink::each(convert::i64, async move |item: Item<i64>| {
            if item.value % 20 == 0 {
                return slow.each(item).await;
            }
            sleep(100 * MILLI).await;
            Ok(())
        });
        let sink = sink.partition_by(|item| item.value % 20 == 0);
        let sink = sink.timeout(10 * SECOND).divert_after(DIVERT_AFTER);
        let fates = Engine::all_sizes()[engine].run(&sink, numbers(4000)).await;
        let (_, diverted) = tally(&fates);
        let log = tenant.log();
        let since_it_is_back = log.calls.iter().filter(|call| call.0 >= 30 * SECOND);
        assert_eq!(since_it_is_back.count(), log.writes.len());
        assert!(diverted > 0 && diverted + log.writes.len() == 200);
        assert_eq!(fates[3980].outcome.response_type(), Success);
    }
}

#[tokio::test(start_paused = true)]
async fn tenants_that_are_gone_are_remembered_among_more_than_the_cache_holds() {
    let rate = async |tenants: i64| {
        let sink = udsink::each(convert::i64, async move |item: Item<i64>| {
            sleep(5 * MILLI).await;
            if item.value % 200 == 0 {
                return Err("no such host".into());
            }
            Ok(())
        });
        let sink = sink
            .partition_by(|item| item.value)
            .divert_after(DIVERT_AFTER);
        Engine::USUAL.run(&sink, numbers(tenants)).await;
        let start = Instant::now();
        let fates = Engine::USUAL.run(&sink, numbers(tenants)).await;
        assert_eq!(tally(&fates).1, tenants as usize / 200);
        tenants as f64 / start.elapsed().as_secs_f64()
    };
    let (few, many) = (rate(5000).await, rate(15_000).await);
    println!("{few:.0} messages a second with 5,000 tenants, and {many:.0} with 15,000");
    assert!(many >= few / 2.0 && few > 5000.0);
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_5000_partitions_takes_one_time_out_a_try_and_few_calls() {
    for outage in [Outage::Hangs, Outage::Fails] {
        let host = Model::new(Traits {
            outages: vec![(Duration::ZERO..Duration::MAX, outage)],
            ..Traits::default()
        });
        let sink = on_one_host(&host, 5000, false);
        let requests = Vec::from_iter(numbers(5000));
        for _ in 0..3 {
            let (start, before) = (Instant::now(), host.log().calls.len());
            assert_eq!(send(&sink, requests.clone()).await.types(), [Failure; 5000]);
            assert!(start.elapsed() <= 13 * SECOND, "{:?}", start.elapsed());
            let calls = host.log().calls.len() - before;
            println!("{outage:?}: {calls} calls in {:?}", start.elapsed());
            assert!(calls <= 25_000, "{calls}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_only_gets_slower_is_not_overrun() {
    let mut misses = Vec::new();
    for engine in Engine::all_sizes() {
        for (workers, tenants) in [(1, 1), (4, 1), (1, 10), (1, 100), (4, 100)] {
            for (per_call, is_adaptive) in [(200, true), (1000, true), (1000, false), (3000, true)]
            {
                let host = Model::new(Traits {
                    per_call: per_call * MILLI,
                    workers,
                    ..Traits::default()
                });
                let fates = engine
                    .run(&on_one_host(&host, tenants, is_adaptive), numbers(2000))
                    .await;
                let writes = host.log().calls.len() as f64 / 2000.0;
                let widest = if is_adaptive {
                    workers
                } else {
                    workers.min(tenants as usize)
                };
                let ideal = per_call * MILLI * 2000 / widest.min(engine.batch_len) as u32;
                let time = host.elapsed().div_duration_f64(ideal);
                let figures = format!(
                    "batches of {}, {workers} workers of {per_call} ms, {tenants} tenants, adaptive {is_adaptive}: {writes:.3} writes, {time:.2} of the time, {} diverted",
                    engine.batch_len,
                    tally(&fates).1,
                );
                println!("{figures}");
                misses.extend(
                    (writes > 1.05 || time > 1.5 || tally(&fates).1 > 0).then_some(figures),
                );
            }
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_rate_limit_is_not_failing() {
    let failures = Log::new();
    let sink = udsink::each(convert::i64, async move |item: Item<i64>| {
        if item.value == 1 && failures.get().len() < 3 {
            failures.push(());
            return Err("502".into());
        }
        Ok(())
    });
    let sink = sink.partition_by(|item| item.value).divert_after(SECOND);
    let sink = sink.layer(tower::limit::RateLimitLayer::new(1, 2 * SECOND));
    assert_eq!(tally(&Engine::USUAL.run(&sink, numbers(5)).await), (5, 0));
}
