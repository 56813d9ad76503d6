use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::{join, join_all};
use tokio::time::{Instant, sleep, sleep_until};
use udsink::ResponseType::Success;
use udsink::testing::send;
use udsink::{Batch, BoxError, Item, Sinker, Throttled, convert};

use crate::engine::*;
use crate::model::*;
use crate::support::*;

fn adaptive(model: &Model, max: usize) -> impl Sinker + Send + Sync + use<> {
    let model = model.clone();
    udsink::each(convert::i64, move |item| model.each(item)).adaptive_concurrency(max)
}

fn with_slots(slots: &[(Duration, usize)]) -> Model {
    Model::new(Traits {
        per_call: 50 * MILLI,
        slots: slots.to_vec(),
        ..Traits::default()
    })
}

#[tokio::test(start_paused = true)]
async fn it_finds_the_number_of_slots_and_is_seldom_refused() {
    for slots in [1, 2, 3, 8, 20, 64] {
        let model = with_slots(&[(Duration::ZERO, slots)]);
        let messages = numbers(200 * slots.max(8) as i64);
        assert_stored_at_once(&Engine::USUAL.run(&adaptive(&model, 256), messages).await);
        let used = model.rate(Duration::ZERO..model.elapsed()) / (20 * slots) as f64;
        let refused = model.refused_share();
        let figures = format!("{slots} slots: {used:.3} used, {refused:.3} refused");
        println!("{figures}");
        assert!(used >= 0.88 && refused <= 0.025, "{figures}");
    }
}

#[tokio::test(start_paused = true)]
async fn it_follows_a_capacity_that_halves_and_doubles() {
    let model = with_slots(&[(Duration::ZERO, 32), (6 * SECOND, 16), (12 * SECOND, 32)]);
    assert_stored_at_once(
        &Engine::USUAL
            .run(&adaptive(&model, 256), numbers(10_000))
            .await,
    );
    for (from, to, slots) in [(1, 6, 32.0), (6, 12, 16.0), (14, 18, 32.0)] {
        let used = model.rate(from * SECOND..to * SECOND) / (20.0 * slots);
        assert!(used >= 0.85, "from {from} s: {used}");
    }
    assert!(model.refused_share() <= 0.03, "{}", model.refused_share());
}

#[tokio::test(start_paused = true)]
async fn it_meets_a_quota_per_second_however_that_is_counted() {
    let mut misses = Vec::new();
    for (rate, latency) in [10, 100, 200]
        .into_iter()
        .flat_map(|rate| [5, 20, 100].map(|at| (rate, at)))
    {
        let buckets = [1, rate / 10 + 1, rate].map(|burst| Quota::Bucket { burst });
        for quota in buckets
            .into_iter()
            .chain([Quota::FixedWindow, Quota::SlidingWindow])
        {
            let model = Model::new(Traits {
                per_call: latency * MILLI,
                quota: Some((rate, quota)),
                ..Traits::default()
            });
            let messages = numbers((20 * rate).max(1000).into());
            assert_stored_at_once(&Engine::USUAL.run(&adaptive(&model, 64), messages).await);
            let used = model.rate(Duration::ZERO..model.elapsed()) / f64::from(rate);
            let refused = model.refused_share();
            let figures =
                format!("{rate}/s, {latency} ms, {quota:?}: {used:.3} used, {refused:.3} refused");
            println!("{figures}");
            misses.extend((used < 0.8 || refused > 0.05).then_some(figures));
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[tokio::test(start_paused = true)]
async fn refusals_at_random_cost_little() {
    let mut misses = Vec::new();
    for (max, latency) in [(1, 5), (16, 5), (64, 5), (64, 50), (256, 50)] {
        let time = async |stray_refusals| {
            let model = Model::new(Traits {
                per_call: latency * MILLI,
                stray_refusals,
                ..Traits::default()
            });
            let messages = numbers(100 * max.clamp(30, 100) as i64);
            assert_stored_at_once(&Engine::USUAL.run(&adaptive(&model, max), messages).await);
            model.elapsed()
        };
        let full = time(0.0).await;
        for (share, least) in [(0.01, 0.6), (0.1, 0.05)] {
            let kept = full.div_duration_f64(time(share).await);
            let figures = format!(
                "up to {max} calls of {latency} ms, {share} refused: {kept:.3} of the rate"
            );
            println!("{figures}");
            misses.extend((kept < least).then_some(figures));
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[tokio::test(start_paused = true)]
async fn streams_that_wait_for_one_slow_slot_do_not_fail() {
    // The sink has one slot, or the destination has and refuses the rest.
    for limit in [Some(1), None] {
        let model = Model::new(Traits {
            per_call: 4 * SECOND,
            slots: vec![(Duration::ZERO, 1)],
            ..Traits::default()
        });
        let sink = udsink::batch(convert::i64, move |batch| model.batch(batch));
        let sink = match limit {
            Some(limit) => sink.concurrency(limit),
            None => sink,
        };
        let streams = (0..4).map(|_| Engine::USUAL.run(&sink, numbers(5000)));
        assert_stored_at_once(&join_all(streams).await.concat());
    }
}

#[tokio::test(start_paused = true)]
async fn by_default_each_stream_makes_one_call_at_a_time() {
    let model = with_slots(&[]);
    let handler = model.clone();
    let sink = udsink::each(convert::i64, move |item| handler.each(item));
    join_all((0..3).map(|_| send(&sink, numbers(10)))).await;
    assert_eq!(
        (model.log().most_in_flight, model.elapsed()),
        (3, 500 * MILLI)
    );
}

#[tokio::test(start_paused = true)]
async fn items_that_are_refused_at_random_do_not_slow_a_bulk_api_to_a_crawl() {
    let (start, calls) = (Instant::now(), Arc::new(AtomicU32::new(0)));
    let sink = udsink::batch(convert::i64, async move |batch: Batch<i64>| {
        let call = calls.fetch_add(1, SeqCst);
        sleep(50 * MILLI).await;
        let judge = |value: &i64| -> Result<(), BoxError> {
            if roll((call, value)) < 0.05 {
                return Err(Throttled::new("busy").into());
            }
            Ok(())
        };
        Ok(batch.values().map(judge).collect::<Vec<_>>())
    });
    let engine = Engine {
        batch_len: 20,
        ..Engine::USUAL
    };
    assert_stored_at_once(&engine.run(&sink, numbers(20_000)).await);
    assert!(
        start.elapsed() < 4 * 1000 * 50 * MILLI,
        "{:?}",
        start.elapsed()
    );
}

#[tokio::test(start_paused = true)]
async fn time_outs_hold_the_limit_down_at_a_service_that_only_slows() {
    // It works through a queue at 100 calls a second, and also on those that were given up.
    let (free_at, calls) = (
        Arc::new(std::sync::Mutex::new(Instant::now())),
        Arc::new(AtomicU32::new(0)),
    );
    let (start, counted) = (Instant::now(), calls.clone());
    let sink = udsink::each(convert::i64, async move |_| {
        counted.fetch_add(1, SeqCst);
        let done = {
            let mut free_at = free_at.lock().unwrap();
            *free_at = Instant::now().max(*free_at) + SECOND / 100;
            *free_at
        };
        sleep_until(done).await;
        Ok(())
    });
    let sink = sink.timeout(SECOND / 2).adaptive_concurrency(1000);
    assert_stored_at_once(&Engine::USUAL.run(&sink, numbers(10_000)).await);
    assert!(calls.load(SeqCst) <= 11_500, "{calls:?}");
    assert!(start.elapsed() <= 115 * SECOND, "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn chunks_run_side_by_side_where_they_share_no_key() {
    for (keys, is_ordered, rounds) in [
        ("abababab", true, 2),
        ("aaaaaaaa", true, 4),
        ("aaaaaaaa", false, 1),
        ("........", true, 1),
    ] {
        let log = Log::new();
        let calls = log.clone();
        let sink = udsink::batch(convert::i64, async move |batch: Batch<i64>| {
            sleep(SECOND).await;
            calls.push(batch.values().copied().collect::<Vec<_>>());
            Ok(())
        });
        let sink = sink.chunks(2, usize::MAX).concurrency(8);
        let (sink, start) = (
            if is_ordered { sink } else { sink.unordered() },
            Instant::now(),
        );
        assert_eq!(send(&sink, keyed(keys)).await.types(), [Success; 8]);
        assert_eq!(start.elapsed(), rounds * SECOND, "{keys}");
        assert_eq!(log.get().len(), 4);
    }
}

#[tokio::test(start_paused = true)]
async fn streams_take_turns_so_that_none_reaches_the_hold_limit() {
    let log = Log::new();
    let calls = log.clone();
    let sink = udsink::each(convert::i64, async move |item: Item<i64>| {
        calls.push(item.value);
        sleep(SECOND).await;
        Ok(())
    });
    let sink = sink.concurrency(2);
    let (first, second) = join(send(&sink, ["1"; 40]), send(&sink, ["2"; 40])).await;
    assert_eq!([first.types(), second.types()], [[Success; 40]; 2]);
    assert!(log.get()[..4].contains(&2));
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_is_cancelled_gives_its_slots_back() {
    let sink = udsink::each(convert::i64, async |item: Item<i64>| {
        sleep(SECOND * item.value as u32).await;
        Ok(())
    });
    let sink = sink.concurrency(2);
    assert!(
        tokio::time::timeout(SECOND, send(&sink, ["9"; 5]))
            .await
            .is_err()
    );
    let start = Instant::now();
    assert_eq!(send(&sink, ["1"; 4]).await.types(), [Success; 4]);
    assert_eq!(start.elapsed(), 2 * SECOND);
}
