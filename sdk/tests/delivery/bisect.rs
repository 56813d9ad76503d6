use udsink::ResponseType::{Failure, Success};
use udsink::testing::send;
use udsink::{Batch, Context, Poison, Sinker, convert};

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

#[tokio::test]
async fn only_the_messages_that_panic_fail() {
    let (sink, _) = panicking(|value| value % 10 == 3);
    let expected = (0..500).map(|value| if value % 10 == 3 { Failure } else { Success });
    assert_eq!(
        send(&sink, numbers(500)).await.types(),
        expected.collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn when_every_message_panics_the_search_is_cut_short() {
    let (sink, calls) = panicking(|_| true);
    let outcomes = send(&sink, numbers(10_000)).await;
    assert!(
        outcomes
            .iter()
            .all(|outcome| outcome.error() == Some("the handler panicked: boom"))
    );
    assert!(calls.get().len() <= 60, "{}", calls.get().len());
}

#[tokio::test]
async fn a_run_of_panics_does_not_take_the_rest_of_the_batch() {
    let (sink, _) = panicking(|value| value < 20);
    assert_eq!(
        send(&sink, numbers(512)).await.types()[32..],
        [Success; 480]
    );
}

#[tokio::test]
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
