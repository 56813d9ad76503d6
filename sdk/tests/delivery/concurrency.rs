use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::join;
use tokio::time::{Instant, sleep, sleep_until};
use tower::timeout::TimeoutLayer;
use udsink::ResponseType::Success;
use udsink::testing::send;
use udsink::{Batch, Item, Retry, Throttled, convert};

use crate::service::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn it_finds_a_services_capacity_and_is_seldom_refused() {
    let slots: [fn(Duration) -> usize; 5] = [|_| 1, |_| 3, |_| 8, |_| 20, |_| 64];
    for slots in slots {
        let (service, slots) = (Service::new(slots), slots(Duration::ZERO));
        deliver_all(service.sink(), 0, numbers(160 * slots.max(8) as i64)).await;
        let (used, refused) = (
            service.used(Duration::ZERO, service.elapsed()),
            service.refused_share(),
        );
        assert!(
            used >= 0.88 && refused <= 0.02,
            "{slots} slots: {used} used, {refused} refused"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn it_follows_a_capacity_that_halves_and_doubles() {
    let service = Service::new(|time| match time.as_secs() {
        0..6 => 32,
        6..12 => 16,
        _ => 32,
    });
    deliver_all(service.sink(), 0, numbers(10_000)).await;
    for (from, to) in [(1, 6), (6, 12), (14, 18)] {
        let used = service.used(from * SECOND, to * SECOND);
        assert!(used >= 0.88, "from {from} s: {used}");
    }
    assert!(
        service.refused_share() <= 0.02,
        "{}",
        service.refused_share()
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
    let sink = sink
        .layer(TimeoutLayer::new(SECOND / 2))
        .adaptive_concurrency(1000);
    deliver_all(sink.retry(Retry::default()), 0, numbers(10_000)).await;
    assert!(calls.load(SeqCst) <= 11_000, "{calls:?}");
    assert!(start.elapsed() <= 115 * SECOND, "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_below_one_call_at_a_time_is_not_hammered() {
    // Calls take 2 ms, and ten are allowed in each tenth of a second.
    let (log, start) = (Log::new(), Instant::now());
    let calls = log.clone();
    let sink = udsink::each(convert::i64, async move |_| {
        let period = start.elapsed().as_millis() / 100;
        let earlier = calls
            .get()
            .iter()
            .rev()
            .take_while(|&&at| at == period)
            .count();
        calls.push(period);
        sleep(SECOND / 500).await;
        match earlier < 10 {
            true => Ok(()),
            false => Err(Throttled::new("too fast").into()),
        }
    });
    deliver_all(
        sink.adaptive_concurrency(64).retry(Retry::default()),
        0,
        numbers(1000),
    )
    .await;
    assert!(log.get().len() <= 1300, "{}", log.get().len());
    assert!(start.elapsed() <= 12 * SECOND, "{:?}", start.elapsed());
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
    let sink = sink.concurrency(2).retry(Retry::default());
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
    let sink = sink.concurrency(2).retry(Retry::default());
    assert!(
        tokio::time::timeout(SECOND, send(&sink, ["9"; 5]))
            .await
            .is_err()
    );
    let start = Instant::now();
    assert_eq!(send(&sink, ["1"; 4]).await.types(), [Success; 4]);
    assert_eq!(start.elapsed(), 2 * SECOND);
}
