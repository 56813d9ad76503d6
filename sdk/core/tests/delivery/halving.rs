use udsink::ResponseType::{Failure, Success};
use udsink::testing::send;
use udsink::{Batch, Context, Poison, Sinker, Skip, convert};

use crate::engine::*;
use crate::model::*;
use crate::support::*;

fn panicking(is_bad: fn(i64) -> bool) -> (impl Sinker + Send + Sync, Log<usize>) {
    let log = Log::new();
    let calls = log.clone();
    let sink = udsink::batch(convert::i64, async move |batch: Batch<i64>| {
        calls.push(batch.len());
        if batch.values().copied().any(is_bad) {
            explode();
        }
        Ok(())
    });
    (sink, log)
}

#[tokio::test(start_paused = true)]
async fn only_the_messages_that_panic_fail() {
    let (sink, _) = panicking(|value| value % 10 == 3);
    let expected = (0..500).map(|value| if value % 10 == 3 { Failure } else { Success });
    assert_eq!(
        send(&sink, numbers(500)).await.types(),
        expected.collect::<Vec<_>>()
    );
}

#[tokio::test(start_paused = true)]
async fn a_run_of_panics_does_not_take_the_rest_of_the_batch() {
    let (sink, _) = panicking(|value| value < 20);
    assert_eq!(
        send(&sink, numbers(512)).await.types()[20..],
        [Success; 492]
    );
}

#[tokio::test(start_paused = true)]
async fn halving_ends_when_the_engine_has_gone() {
    let ((context, handle), log) = (Context::stoppable(), Log::new());
    let calls = log.clone();
    let sink = udsink::batch(convert::i64, async move |batch: Batch<i64>| {
        calls.push(batch.len());
        if batch.len() == 4 {
            handle.disconnect();
        }
        Err::<(), _>(Poison::new("bad").into())
    });
    sink.sink_datums(context.datums(numbers(8).map(Into::into).collect()))
        .await;
    assert_eq!(log.get(), [8, 4]);
}

#[tokio::test(start_paused = true)]
async fn the_search_for_poison_goes_on_across_the_engines_retries() {
    // In the second run three calls in ten fail, and their messages are handed back at once.
    for is_handed_back in [false, true] {
        let model = Model::new(Traits {
            per_call: 1400 * MILLI,
            is_first_poison: true,
            stray_failures: if is_handed_back { 0.3 } else { 0.0 },
            ..Traits::default()
        });
        let handler = model.clone();
        let sink = udsink::batch(convert::i64, move |batch| handler.batch(batch));
        let sink = if is_handed_back {
            sink.no_retry()
        } else {
            sink
        };
        let fates = Engine::USUAL.run(&sink, numbers(500)).await;
        assert_eq!(tally(&fates), (499, 1));
        assert_eq!(fates.iter().any(|fate| fate.tries > 1), is_handed_back);
        let log = model.log();
        assert_eq!(
            log.calls.iter().filter(|call| call.1 == 500).count()
                - usize::from(log.calls[1].1 == 500),
            1
        );
        assert!(log.calls.len() - log.refused <= 21, "{:?}", log.calls);
    }
}

#[tokio::test(start_paused = true)]
async fn a_skip_for_a_whole_call_acknowledges_only_the_message_that_it_is_about() {
    let rows = Log::new();
    let stored = rows.clone();
    let sink = udsink::batch(convert::i64, async move |batch: Batch<i64>| {
        if batch.values().any(|&value| value == 2) {
            return Err(Skip.into());
        }
        stored.extend(batch.values().copied());
        Ok(())
    });
    assert_eq!(send(&sink, numbers(6)).await.types(), [Success; 6]);
    assert_eq!(rows.get(), [0, 1, 3, 4, 5]);
}
