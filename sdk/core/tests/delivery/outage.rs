use std::ops::Range;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tower::limit::RateLimitLayer;
use udsink::ResponseType::{Failure, Success};
use udsink::testing::send;
use udsink::{Batch, BoxError, Context, Item, Retry, Sinker, Throttled, convert};

use crate::engine::*;
use crate::model::*;
use crate::support::*;

fn down(span: Range<Duration>, outage: Outage) -> Model {
    Model::new(Traits {
        per_call: 50 * MILLI,
        outages: vec![(span, outage)],
        ..Traits::default()
    })
}

#[tokio::test(start_paused = true)]
async fn an_outage_gets_few_calls_and_its_end_is_seen_soon() {
    for outage in [Outage::Fails, Outage::Throttles] {
        for adapter in ["each", "batch", "adaptive"] {
            let model = down(Duration::ZERO..5 * SECOND, outage);
            let (each, batch) = (model.clone(), model.clone());
            let each = udsink::each(convert::i64, move |item| each.each(item));
            let sink: udsink::BoxSinker = match adapter {
                "each" => Box::new(each),
                "adaptive" => Box::new(each.adaptive_concurrency(64)),
                _ => Box::new(udsink::batch(convert::i64, move |all| batch.batch(all))),
            };
            assert_stored_at_once(&Engine::HASTY.run(&sink, numbers(500)).await);
            let (log, most) = (model.log(), if adapter == "each" { 33 } else { 8 });
            println!("{adapter}, {outage:?}: {} calls in the outage", log.refused);
            assert!(log.refused <= 20, "{adapter}: {}", log.refused);
            assert!(log.writes[0].0 <= 7100 * MILLI && model.elapsed() <= most * SECOND);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn probes_go_on_across_batches_at_most_two_seconds_apart() {
    let model = down(Duration::ZERO..60 * SECOND, Outage::Fails);
    let handler = model.clone();
    let sink = udsink::each(convert::i64, move |item| handler.each(item)).adaptive_concurrency(64);
    let fates = Engine::HASTY.run(&sink, numbers(500)).await;
    assert!((6..=7).contains(&fates[499].tries));
    let log = model.log();
    assert!(log.refused <= 50, "{}", log.refused);
    for pair in log.calls.windows(2) {
        assert!(pair[1].0 - pair[0].0 <= 2010 * MILLI);
    }
}

#[tokio::test(start_paused = true)]
async fn the_limit_doubles_again_after_an_outage() {
    let model = Model::new(Traits {
        per_call: 50 * MILLI,
        slots: vec![(Duration::ZERO, 2), (3 * SECOND, 0), (9 * SECOND, 200)],
        ..Traits::default()
    });
    let handler = model.clone();
    let sink = udsink::each(convert::i64, move |item| handler.each(item)).adaptive_concurrency(256);
    assert_stored_at_once(&Engine::USUAL.run(&sink, numbers(3000)).await);
    assert!(model.elapsed() <= 13 * SECOND, "{:?}", model.elapsed());
}

#[tokio::test(start_paused = true)]
async fn bad_messages_at_the_front_do_not_keep_the_breaker_open() {
    let sink = udsink::each(convert::i64, async |item: Item<i64>| match item.value {
        0..50 => Err("500".into()),
        _ => Ok(()),
    });
    let types = send(&sink, numbers(500)).await.types();
    assert_eq!(types, [&[Failure; 50][..], &[Success; 450]].concat());
}

#[tokio::test(start_paused = true)]
async fn no_batch_is_held_past_the_limit_and_one_time_out() {
    type Handler = fn() -> Option<BoxError>;
    let hang: Handler = || None;
    let refuse: Handler = || Some("connection refused".into());
    let pause: Handler = || {
        Some(
            Throttled::new("connection refused")
                .retry_after(3600 * SECOND)
                .into(),
        )
    };
    for (handler, most) in [(hang, 13), (refuse, 10), (pause, 10)] {
        let sink = udsink::each(convert::i64, async move |_| match handler() {
            Some(error) => Err::<(), _>(error),
            None => std::future::pending().await,
        });
        let sink = sink
            .timeout(3 * SECOND)
            .layer(RateLimitLayer::new(1, SECOND));
        let sink = sink.concurrency(64);
        for _ in 0..2 {
            let start = Instant::now();
            let outcomes = send(&sink, numbers(5000)).await;
            assert!(
                (10..=most).contains(&start.elapsed().as_secs()),
                "{:?}",
                start.elapsed()
            );
            let names_the_cause =
                |error: &str| error.contains("refused") || error.contains("timed out");
            assert!(
                outcomes
                    .iter()
                    .all(|outcome| outcome.error().is_some_and(names_the_cause))
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_destination_that_is_slow_and_works_is_never_given_up() {
    let sink = udsink::each(convert::i64, async |_| {
        sleep(15 * SECOND).await;
        Ok(())
    });
    assert_eq!(send(&sink, numbers(3)).await.types(), [Success; 3]);
}

#[tokio::test(start_paused = true)]
async fn retry_after_pauses_every_call_up_to_its_maximum() {
    for (asked, max, waited) in [(3, 60, 3), (3600, 4, 4)] {
        let (log, start) = (Log::new(), Instant::now());
        let calls = log.clone();
        let sink = udsink::each(convert::i64, async move |_| {
            calls.push(start.elapsed().as_secs());
            let throttled = Throttled::new("429").retry_after(asked * SECOND);
            match calls.get().len() {
                1 => Err(anyhow::Error::from(throttled).context("posting").into()),
                _ => Ok(()),
            }
        });
        let sink = sink.retry(Retry::default().max_retry_after(max * SECOND));
        assert_eq!(send(&sink, numbers(3)).await.types(), [Success; 3]);
        assert_eq!(log.get(), [0, waited, waited, waited]);
    }
}

#[tokio::test(start_paused = true)]
async fn at_a_stop_calls_under_way_finish_and_the_rest_fails_at_once() {
    let sink = udsink::batch(convert::i64, async |batch: Batch<i64>| {
        if batch.values().any(|&value| value == 0) {
            return Err(Throttled::new("429").retry_after(60 * SECOND).into());
        }
        sleep(2 * SECOND).await;
        Ok(())
    });
    let sink = sink.chunks(1, usize::MAX).concurrency(2);
    let ((context, handle), start) = (Context::stoppable(), Instant::now());
    let datums = ["1", "0", "2"].map(|value| udsink::testing::request(value).into());
    let (outcomes, ()) = tokio::join!(sink.sink_datums(context.datums(datums.into())), async {
        sleep(SECOND).await;
        handle.stop();
    });
    assert_eq!(start.elapsed(), 2 * SECOND);
    let errors: Vec<_> = outcomes.iter().map(|outcome| outcome.error()).collect();
    assert_eq!(
        errors,
        [
            None,
            Some("429"),
            Some("not sent, because the sink is stopping")
        ]
    );
}
