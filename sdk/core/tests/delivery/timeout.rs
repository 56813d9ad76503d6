use std::future::pending;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use udsink::ResponseType::{Failure, Success};
use udsink::testing::send;
use udsink::{Batch, BoxError, BoxSinker, Datum, Grouping, Throttled, TimedOut, Worker, convert};

use crate::engine::*;
use crate::model::*;
use crate::support::*;

struct Slow(Duration);

impl Worker for Slow {
    async fn write(&mut self, _: &Datum) -> Result<(), BoxError> {
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), BoxError> {
        sleep(self.0).await;
        Ok(())
    }
}

/// Each adapter around a call that takes an hour, with these methods applied.
macro_rules! adapters {
    ($($methods:tt)*) => {{
        let hour = 3600 * SECOND;
        let slow = move || async move { Ok::<(), BoxError>(sleep(hour).await) };
        let bare = udsink::from_fn(async move |_| Ok([slow().await?].into_iter().collect()));
        let all: [BoxSinker; 4] = [
            Box::new(udsink::each(convert::i64, move |_| slow()) $($methods)*),
            Box::new(udsink::batch(convert::i64, move |_| slow()) $($methods)*),
            Box::new(udsink::pool(2, Grouping::Key, async move |_| Ok(Slow(hour))) $($methods)*),
            Box::new(udsink::layered(bare) $($methods)*),
        ];
        all
    }};
}

#[tokio::test(start_paused = true)]
async fn every_adapter_gives_a_call_a_minute_unless_it_is_told_otherwise() {
    for (sinks, seconds) in [(adapters!(), 60), (adapters!(.timeout(15 * SECOND)), 15)] {
        for sink in sinks {
            let start = Instant::now();
            let outcomes = send(&sink, numbers(1)).await;
            let text = format!("the call timed out after {seconds}s, which `.timeout(..)` sets");
            assert_eq!(outcomes[0].error(), Some(&*text));
            assert_eq!(start.elapsed(), seconds * SECOND);
        }
    }
    for sink in adapters!(.no_timeout())
        .into_iter()
        .chain(adapters!(.timeout(Duration::MAX)))
    {
        assert_eq!(send(&sink, numbers(1)).await.types(), [Success]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_that_is_never_ready_does_not_hold_the_batch_for_ever() {
    let service = tower::service_fn(async |_| Ok::<(), BoxError>(()));
    let sink = udsink::each_service(convert::i64, service)
        .layer(tower::limit::ConcurrencyLimitLayer::new(0));
    assert_eq!(send(&sink, numbers(2)).await.types(), [Failure; 2]);
}

#[tokio::test(start_paused = true)]
async fn calls_shrink_to_what_fits_in_the_time_out_and_stay_there() {
    let model = Model::new(Traits {
        per_message: 25 * MILLI,
        ..Traits::default()
    });
    let handler = model.clone();
    let sink = udsink::batch(convert::i64, move |batch| handler.batch(batch)).timeout(10 * SECOND);
    assert_eq!(
        tally(&Engine::USUAL.run(&sink, numbers(1500)).await),
        (1500, 0)
    );
    let sizes = Vec::from_iter(model.log().calls.iter().map(|call| call.1));
    assert_eq!(sizes, [500, 250, 250, 250, 250, 250, 250]);
}

#[tokio::test(start_paused = true)]
async fn a_time_out_that_the_destination_reports_shrinks_calls_too() {
    let log = Log::new();
    let sizes = log.clone();
    let sink = udsink::batch(convert::i64, async move |batch: Batch<i64>| {
        sizes.push(batch.len());
        let needed = 10 * MILLI * batch.len() as u32;
        sleep(needed.min(2 * SECOND)).await;
        if needed > 2 * SECOND {
            return Err(TimedOut::new("canceling statement").into());
        }
        Ok(())
    });
    assert_stored_at_once(&Engine::USUAL.run(&sink, numbers(1000)).await);
    assert_eq!(log.get(), [&[500, 250][..], &[125; 8]].concat());
}

#[tokio::test(start_paused = true)]
async fn calls_grow_back_after_hangs_even_at_a_slow_destination() {
    for per_call in [50 * MILLI, 4 * SECOND] {
        let model = Model::new(Traits {
            per_call,
            outages: vec![(MILLI..200 * SECOND, Outage::Hangs)],
            ..Traits::default()
        });
        let handler = model.clone();
        let sink = udsink::batch(convert::i64, move |batch| handler.batch(batch));
        Engine::USUAL
            .run(&sink.timeout(10 * SECOND), numbers(2500))
            .await;
        assert_eq!(model.log().calls.last().unwrap().1, 500);
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_hangs_fails_only_its_own_messages() {
    let pool = udsink::pool(2, Grouping::RoundRobin, async |number| match number {
        0 => Ok(Slow(MILLI)),
        _ => pending().await,
    });
    let types = send(&pool.no_retry(), numbers(4)).await.types();
    assert_eq!(types, [Success, Failure, Success, Failure]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_lands_late_does_not_overwrite_its_keys_next_message() {
    for batch_len in [1, 20] {
        let (rows, tries) = (Log::new(), Log::new());
        let written = rows.clone();
        let sink = udsink::each(convert::i64, async move |item: udsink::Item<i64>| {
            tries.push(());
            if tries.get().len() > 1 {
                written.push(item.value);
                return Ok(());
            }
            tokio::spawn(async move {
                sleep(6 * SECOND).await;
                written.push(item.value);
            });
            pending().await
        });
        let engine = Engine {
            batch_len,
            ..Engine::USUAL
        };
        let fates = engine.run(&sink.timeout(5 * SECOND), keyed("aba")).await;
        let expected = if batch_len == 1 {
            [0, 1, 0, 2]
        } else {
            [1, 0, 0, 2]
        };
        assert_eq!(rows.get(), expected);
        // Another key does not wait.
        assert!(fates[1].came - fates[0].came < 6 * SECOND);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_cancelled_holds_its_keys_too() {
    let sink = udsink::each(convert::i64, async |item: udsink::Item<i64>| {
        if item.value == 0 {
            pending::<()>().await;
        }
        Ok(())
    });
    let requests = keyed("aa");
    let start = Instant::now();
    let cancelled = tokio::time::timeout(3 * SECOND, send(&sink, requests[..1].to_vec()));
    assert!(cancelled.await.is_err());
    assert_eq!(send(&sink, requests[1..].to_vec()).await.types(), [Success]);
    assert_eq!(start.elapsed(), 6 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn the_call_size_comes_back_after_quick_time_outs() {
    for (refusal, answer) in [(0, 0), (1, 20), (20, 10)] {
        let log = Log::new();
        let sizes = log.clone();
        let sink = udsink::batch(convert::i64, async move |batch: Batch<i64>| {
            sizes.push(batch.len());
            if sizes.get().len() <= 9 {
                sleep(refusal * MILLI).await;
                return Err(TimedOut::new("504").into());
            }
            sleep(answer * MILLI).await;
            Ok(())
        });
        assert_eq!(
            tally(&Engine::USUAL.run(&sink, numbers(30_000)).await),
            (30_000, 0)
        );
        assert_eq!(log.get().last(), Some(&500), "{refusal} ms, {answer} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn a_destination_with_no_room_for_a_call_gets_smaller_ones() {
    let log = Log::new();
    let sizes = log.clone();
    let sink = udsink::batch(convert::i64, async move |batch: Batch<i64>| {
        sizes.push(batch.len());
        sleep(10 * MILLI).await;
        if batch.len() > 200 {
            return Err(Throttled::new("out of memory").smaller_calls().into());
        }
        Ok(())
    });
    assert_stored_at_once(&Engine::USUAL.run(&sink, numbers(20_000)).await);
    let refused = log.get().iter().filter(|&&len| len > 200).count();
    assert!(refused <= 6, "{refused}");
}
