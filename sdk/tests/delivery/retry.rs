use tokio::time::{Instant, sleep};
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::testing::{Engine, Fate, send};
use udsink::{Batch, BoxError, Item, Outcome, Poison, Retry, Sinker, Throttled, convert};

use crate::service::*;
use crate::support::*;

/// Answers each message as `judge` says, given how often it came before. Logs calls and writes.
macro_rules! bulk {
    ($judge:expr) => {{
        let (calls, rows) = (Log::<Vec<i64>>::new(), Log::<i64>::new());
        let logs = (calls.clone(), rows.clone());
        let judge: fn(i64, usize) -> Result<(), BoxError> = $judge;
        let sinker = udsink::batch(convert::i64, async move |batch: Batch<i64>| {
            let earlier = calls.get().concat();
            calls.push(batch.values().copied().collect());
            let store = |&value: &i64| {
                let tries = earlier.iter().filter(|&&earlier| earlier == value).count();
                judge(value, tries).map(|()| rows.push(value))
            };
            Ok(batch.values().map(store).collect::<Vec<_>>())
        });
        (sinker, logs.0, logs.1)
    }};
}

fn one_is_busy_once(value: i64, tries: usize) -> Result<(), BoxError> {
    match (value, tries) {
        (1, 0) => Err(Throttled::new("busy").into()),
        _ => Ok(()),
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_message_takes_only_its_keys_later_ones_along() {
    let (sink, calls, _) = bulk!(one_is_busy_once);
    assert_eq!(
        send(&sink.retry(Retry::default()), keyed("aabab."))
            .await
            .types(),
        [Success; 6]
    );
    assert_eq!(calls.get(), [vec![0, 1, 2, 3, 4, 5], vec![1, 3]]);

    let (sink, calls, _) = bulk!(one_is_busy_once);
    send(&sink.unordered().retry(Retry::default()), keyed("aabab.")).await;
    assert_eq!(calls.get()[1..], [[1]]);
}

#[tokio::test]
async fn without_retry_each_result_goes_to_the_engine() {
    let (sink, calls, _) = bulk!(one_is_busy_once);
    assert_eq!(
        send(&sink, keyed("aaab")).await.types(),
        [Success, Failure, Failure, Success]
    );
    assert_eq!(calls.get().len(), 1);
    let (sink, ..) = bulk!(one_is_busy_once);
    assert_eq!(
        send(&sink.unordered(), keyed("aaab")).await.types(),
        [Success, Failure, Success, Success]
    );
}

#[tokio::test(start_paused = true)]
async fn at_a_bulk_api_only_the_bad_are_diverted_and_the_good_are_written_once() {
    let (sink, _, rows) = bulk!(|value, tries| match (value % 50, value % 20, tries) {
        (49, ..) => Err(Poison::new(format!("bad {value}")).into()),
        (_, 7, 0) => Err(Throttled::new("busy").into()),
        _ => Ok(()),
    });
    let sink = sink
        .unordered()
        .adaptive_concurrency(64)
        .retry(Retry::default());
    let outcomes = send(&sink, keyed(&"abcd".repeat(500))).await;
    for (value, outcome) in outcomes.iter().enumerate() {
        let reason = (value % 50 == 49).then(|| format!("bad {value}"));
        assert_eq!(
            (outcome.reason(), outcome.error()),
            (reason.as_deref(), None)
        );
    }
    let mut rows = rows.get();
    rows.sort_unstable();
    assert_eq!(
        rows,
        (0..2000)
            .filter(|value| value % 50 != 49)
            .collect::<Vec<_>>()
    );
}

#[tokio::test(start_paused = true)]
async fn one_key_with_passing_errors_arrives_in_order() {
    let (sink, _, rows) = bulk!(|value, tries| match (value % 20, tries) {
        (7, 0) => Err("500".into()),
        _ => Ok(()),
    });
    let sink = sink
        .chunks(1, usize::MAX)
        .adaptive_concurrency(64)
        .retry(Retry::default());
    let start = Instant::now();
    deliver_all(sink, 0, keyed(&"a".repeat(1000))).await;
    assert_eq!(rows.get(), (0..1000).collect::<Vec<_>>());
    assert!((2 * SECOND..3 * SECOND).contains(&start.elapsed()));
}

#[tokio::test(start_paused = true)]
async fn a_message_that_waits_holds_up_only_its_own_key() {
    let (sink, calls, _) = bulk!(one_is_busy_once);
    send(
        &sink
            .chunks(1, usize::MAX)
            .concurrency(2)
            .retry(Retry::default()),
        keyed("baab.b"),
    )
    .await;
    assert_eq!(calls.get().concat(), [0, 1, 3, 4, 5, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_outcome_of_a_layered_sinker_is_retried_too() {
    let (inner, calls, _) = bulk!(one_is_busy_once);
    let sink = udsink::layered(inner).retry(Retry::default());
    assert_eq!(send(&sink, numbers(3)).await.types(), [Success; 3]);
    assert_eq!(calls.get(), [vec![0, 1, 2], vec![1]]);
}

/// Fails every call that has message 3, with an error that does not say why.
fn choking(retry: Retry) -> impl Sinker + Send + Sync {
    let sink = udsink::batch(convert::i64, async |batch: Batch<i64>| {
        sleep(LATENCY).await;
        match batch.values().any(|&value| value == 3) {
            true => Err("500".into()),
            false => Ok(()),
        }
    });
    sink.retry(retry)
}

#[tokio::test(start_paused = true)]
async fn one_message_that_spoils_its_calls_ends_up_alone() {
    let mut expected = vec![Success; 500];
    expected[3] = Failure;
    assert_eq!(
        send(&choking(Retry::default()), numbers(500)).await.types(),
        expected
    );

    expected[3] = FallBack;
    let outcomes = send(&choking(Retry::default().poison_after(3)), numbers(500)).await;
    assert_eq!(outcomes.types(), expected);
    assert_eq!(
        outcomes[3].reason(),
        Some("it failed 3 times while others succeeded: 500")
    );
}

#[tokio::test(start_paused = true)]
async fn strikes_are_counted_across_the_engines_retries() {
    let deliveries = Engine::new(choking(Retry::default().poison_after(25)))
        .retries(10)
        .run(numbers(5))
        .await;
    assert_eq!(deliveries[3].fate, Fate::Fallback);
    assert!(deliveries[3].attempts > 2);
}

#[tokio::test(start_paused = true)]
async fn an_outage_poisons_nothing() {
    for keys in [".".repeat(40), "a".repeat(40), "ab".repeat(20)] {
        let start = Instant::now();
        let sink = udsink::each(convert::i64, async move |_: Item<i64>| {
            if (SECOND / 10..30 * SECOND).contains(&start.elapsed()) {
                return Err("connection refused".into());
            }
            sleep(LATENCY).await;
            Ok(Outcome::success())
        });
        let sink = sink.concurrency(4).retry(Retry::default().poison_after(2));
        deliver_all(sink, 10, keyed(&keys)).await;
        assert!(start.elapsed() > 30 * SECOND);
    }
}
