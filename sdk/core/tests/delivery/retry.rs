use tokio::time::{Instant, sleep};
use udsink::ResponseType::{Failure, Success};
use udsink::connector::Split;
use udsink::testing::send;
use udsink::{Batch, BoxError, Poison, Retry, Sinker, Throttled, convert};

use crate::engine::*;
use crate::model::*;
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
    assert_eq!(send(&sink, keyed("aabab.")).await.types(), [Success; 6]);
    assert_eq!(calls.get(), [vec![0, 1, 2, 3, 4, 5], vec![1, 3]]);

    let (sink, calls, _) = bulk!(one_is_busy_once);
    send(&sink.unordered(), keyed("aabab.")).await;
    assert_eq!(calls.get()[1..], [[1]]);
}

#[tokio::test]
async fn without_retry_each_result_goes_to_the_engine() {
    let (sink, calls, _) = bulk!(one_is_busy_once);
    let sink = sink.no_retry();
    assert_eq!(
        send(&sink, keyed("aaab")).await.types(),
        [Success, Failure, Failure, Success]
    );
    assert_eq!(calls.get().len(), 1);
    let (sink, ..) = bulk!(one_is_busy_once);
    assert_eq!(
        send(&sink.no_retry().unordered(), keyed("aaab"))
            .await
            .types(),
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
    let sink = sink.unordered().adaptive_concurrency(64);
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
    let sink = sink.chunks(1, usize::MAX).adaptive_concurrency(64);
    let start = Instant::now();
    assert_stored_at_once(&Engine::USUAL.run(&sink, keyed(&"a".repeat(1000))).await);
    assert_eq!(rows.get(), (0..1000).collect::<Vec<_>>());
    assert!((2 * SECOND..3 * SECOND).contains(&start.elapsed()));
}

#[tokio::test(start_paused = true)]
async fn a_message_that_waits_holds_up_only_its_own_key() {
    let (sink, calls, _) = bulk!(one_is_busy_once);
    send(&sink.chunks(1, usize::MAX).concurrency(2), keyed("baab.b")).await;
    assert_eq!(calls.get().concat(), [0, 1, 3, 4, 5, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_outcome_of_a_layered_sinker_is_retried_too() {
    let (inner, calls, _) = bulk!(one_is_busy_once);
    let sink = udsink::layered(inner.no_retry());
    assert_eq!(send(&sink, numbers(3)).await.types(), [Success; 3]);
    assert_eq!(calls.get(), [vec![0, 1, 2], vec![1]]);
}

/// Fails every call that has message 3, with an error that does not say why.
fn choking(retry: Retry) -> impl Sinker + Send + Sync {
    let sink = udsink::batch(convert::i64, async |batch: Batch<i64>| {
        sleep(50 * MILLI).await;
        if batch.values().any(|&value| value == 3) {
            return Err("500".into());
        }
        Ok(())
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

    let sink = choking(Retry::default().poison_after(3));
    let fates = Engine::USUAL.run(&sink, numbers(500)).await;
    assert_eq!(tally(&fates), (499, 1));
    assert_eq!(fates[3].outcome.reason(), Some("it kept failing: 500"));
}

#[tokio::test(start_paused = true)]
async fn failures_are_counted_across_the_engines_retries() {
    let sink = choking(Retry::default().poison_after(25));
    let fates = Engine::USUAL.run(&sink, numbers(5)).await;
    assert_eq!((tally(&fates), fates[3].tries > 2), ((4, 1), true));
}

fn giving_up(model: &Model, adapter: &str) -> udsink::BoxSinker {
    let (model, retry) = (model.clone(), Retry::default().poison_after(5));
    match adapter {
        "each" => Box::new(udsink::each(convert::i64, move |item| model.each(item)).retry(retry)),
        "concurrent" => {
            let sink = udsink::each(convert::i64, move |item| model.each(item));
            Box::new(sink.adaptive_concurrency(64).retry(retry))
        }
        "bulk" => Box::new(udsink::batch(convert::i64, move |all| model.bulk(all)).retry(retry)),
        _ => Box::new(udsink::batch(convert::i64, move |all| model.batch(all)).retry(retry)),
    }
}

const ADAPTERS: [&str; 4] = ["each", "concurrent", "bulk", "atomic"];

#[tokio::test(start_paused = true)]
async fn messages_that_always_fail_are_diverted_with_any_keys() {
    for (keys, adapter) in [".", "a", "abcd"]
        .into_iter()
        .flat_map(|keys| ADAPTERS.map(|one| (keys, one)))
    {
        let model = Model::new(Traits {
            per_call: 20 * MILLI,
            always_fail: 0.06,
            ..Traits::default()
        });
        let requests = keyed(&keys.repeat(1000 / keys.len()));
        let fates = Engine::USUAL
            .run(&giving_up(&model, adapter), requests)
            .await;
        println!(
            "keys {keys}, {adapter}: {:?}, {:?}",
            tally(&fates),
            model.elapsed()
        );
        for (fate, message) in fates.iter().zip(0..) {
            let kind = model
                .traits
                .always_fails(message)
                .then_some("keeps_failing");
            assert_eq!(fate.outcome.reason_kind(), kind, "{keys}, {adapter}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_keys_first_message_is_diverted_although_nothing_was_ever_stored() {
    let (sink, _, rows) = bulk!(|value, _| if value == 0 {
        Err("500".into())
    } else {
        Ok(())
    });
    let sink = sink
        .chunks(1, usize::MAX)
        .retry(Retry::default().poison_after(2));
    let fates = Engine::USUAL.run(&sink, keyed("aaaa")).await;
    assert_eq!(tally(&fates), (3, 1));
    assert_eq!(rows.get(), [1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_of_one_is_diverted_with_no_message_sent_again() {
    let (sink, _, rows) = bulk!(|value, _| if value == 2 {
        Err("500".into())
    } else {
        Ok(())
    });
    let sink = sink.retry(Retry::default().poison_after(2));
    let engine = Engine {
        batch_len: 1,
        ..Engine::USUAL
    };
    assert_eq!(tally(&engine.run(&sink, keyed("aaaa")).await), (3, 1));
    assert_eq!(rows.get(), [0, 1, 3]);
}

#[tokio::test(start_paused = true)]
async fn stray_errors_and_an_outage_of_under_a_minute_divert_nothing() {
    for seed in 0..20 {
        for (keys, adapter) in [".", "a", "ab"]
            .into_iter()
            .flat_map(|keys| ADAPTERS.map(|one| (keys, one)))
        {
            let start = (50 + 20 * seed as u32) * MILLI;
            let model = Model::new(Traits {
                seed,
                per_call: 20 * MILLI,
                stray_failures: 0.1,
                outages: vec![(start..start + 45 * SECOND, Outage::Fails)],
                ..Traits::default()
            });
            let engine = Engine {
                batch_len: 10,
                ..Engine::USUAL
            };
            let requests = keyed(&keys.repeat(240 / keys.len()));
            assert_eq!(
                tally(&engine.run(&giving_up(&model, adapter), requests).await),
                (240, 0)
            );
            assert!(model.elapsed() > 45 * SECOND);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn order_by_takes_the_place_of_the_keys() {
    let (sink, calls, _) = bulk!(one_is_busy_once);
    let sink = sink.order_by(|item| (item.value < 5).then_some(item.value % 2));
    assert_eq!(send(&sink, keyed("aaaaaa")).await.types(), [Success; 6]);
    assert_eq!(calls.get()[1..], [[1, 3]]);
}

#[tokio::test(start_paused = true)]
async fn a_rule_for_order_changes_only_between_batches() {
    let (sink, calls, _) = bulk!(|_, _| Ok(()));
    let batches = Log::<()>::new();
    let sink = sink.one_per_key().order_each_batch_by(move || {
        batches.push(());
        let keys = batches.get().len() as i64;
        move |item: &udsink::Item<i64>| Some(item.value % keys)
    });
    for _ in 0..2 {
        assert_eq!(send(&sink, keyed("abcd")).await.types(), [Success; 4]);
    }
    let (one_key, two_keys) = ([[0], [1], [2], [3]], [[0, 1], [2, 3]]);
    assert_eq!(calls.get()[..4], one_key);
    assert_eq!(calls.get()[4..], two_keys);
}

#[tokio::test(start_paused = true)]
async fn with_one_per_key_no_message_is_written_ahead_of_its_keys_earlier_one() {
    let (sink, calls, rows) = bulk!(one_is_busy_once);
    let types = send(&sink.one_per_key(), keyed("aaab.")).await.types();
    assert_eq!(types, [Success; 5]);
    assert_eq!(calls.get(), [vec![0, 3, 4], vec![1], vec![1], vec![2]]);
    assert_eq!(rows.get(), [0, 3, 4, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_split_for_some_items_sends_only_those_again_and_diverts_nothing() {
    let (sink, calls, _) = bulk!(|value, tries| match (value, tries) {
        (2.., 0) | (5, _) => Err(Split::new("unclear").into()),
        _ => Ok(()),
    });
    let types = send(&sink, numbers(6)).await.types();
    assert_eq!(types, [&[Success; 5][..], &[Failure]].concat());
    assert_eq!(calls.get()[1..3], [vec![2, 3, 4], vec![5]]);
}
