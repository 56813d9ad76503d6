use udsink::ResponseType::{Failure, FallBack, OnSuccess, Success};
use udsink::testing::{Engine, request, send};
use udsink::{Batch, BoxError, Message, OnPoison, Outcome, Outcomes, Poison, convert};

use crate::support::*;

/// An atomic destination that logs what it stores, and the size of each call. The sink does not retry.
macro_rules! table {
    ($check:expr) => {{
        let (rows, calls) = (Log::<i64>::new(), Log::<usize>::new());
        let logs = (rows.clone(), calls.clone());
        let check: fn(&Batch<i64>, usize) -> Result<(), BoxError> = $check;
        let sinker = udsink::batch(convert::i64, async move |batch: Batch<i64>| {
            calls.push(batch.len());
            check(&batch, calls.get().len())?;
            rows.extend(batch.values().copied());
            Ok(())
        });
        (sinker.no_retry(), logs.0, logs.1)
    }};
}

fn refuse(batch: &Batch<i64>, bad: i64) -> Result<(), BoxError> {
    if batch.values().any(|&value| value == bad) {
        return Err(Poison::new("bad row").into());
    }
    Ok(())
}

fn down_on(call: usize, bad: usize) -> Result<(), BoxError> {
    if call == bad {
        Err("down".into())
    } else {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn of_500_rows_with_one_bad_499_succeed_in_order() {
    let (sinker, rows, calls) = table!(|batch, _| refuse(batch, 123));
    let mut expected = vec![Success; 500];
    expected[123] = FallBack;
    assert_eq!(send(&sinker, numbers(500)).await.types(), expected);
    assert_eq!(
        rows.get(),
        (0..500).filter(|&row| row != 123).collect::<Vec<_>>()
    );
    assert!(calls.get().len() <= 19);
}

#[tokio::test(start_paused = true)]
async fn when_the_database_is_down_all_fail_in_one_call() {
    let (sinker, _, calls) = table!(|_, _| Err("down".into()));
    let outcomes = send(&sinker, numbers(500)).await;
    assert!(
        outcomes
            .iter()
            .all(|outcome| outcome.error() == Some("down"))
    );
    assert_eq!(calls.get(), [500]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_chunk_costs_only_its_own_keyless_messages() {
    let (sinker, _, calls) = table!(|_, call| down_on(call, 2));
    let types = send(&sinker.chunks(10, usize::MAX), numbers(25))
        .await
        .types();
    assert_eq!(
        types,
        [&[Success; 10][..], &[Failure; 10], &[Success; 5]].concat()
    );
    assert_eq!(calls.get(), [10, 10, 5]);
}

#[tokio::test(start_paused = true)]
async fn chunks_fit_the_bytes_and_a_larger_message_goes_alone() {
    let (sinker, _, calls) = table!(|_, _| Ok(()));
    send(&sinker.chunks(9, 4), ["11", "22", "3", "44444", "5", "6"]).await;
    assert_eq!(calls.get(), [2, 1, 1, 2]);
    let (sinker, _, calls) = table!(|_, _| Ok(()));
    send(&sinker.chunks(0, 0), numbers(2)).await;
    assert_eq!(calls.get(), [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_keys_order_holds_across_chunks_and_retries() {
    let (sinker, rows, _) = table!(|_, call| down_on(call, 1));
    Engine::new(sinker.chunks(2, usize::MAX))
        .run(keyed("abacb."))
        .await;
    assert_eq!(rows.get(), [3, 5, 0, 1, 2, 4]);
}

#[tokio::test(start_paused = true)]
async fn poison_can_be_retried_or_dropped() {
    let mut requests = keyed("aaabbb");
    requests[4] = request("four").keys(["b"]);
    for (policy, bad, later) in [
        (OnPoison::Fallback, FallBack, Success),
        (OnPoison::Drop, Success, Success),
        (OnPoison::Retry, Failure, Failure),
    ] {
        let (sinker, rows, _) = table!(|batch, _| refuse(batch, 1));
        let types = send(&sinker.on_poison(policy), requests.clone())
            .await
            .types();
        assert_eq!(types, [Success, bad, later, Success, bad, later]);
        assert_eq!(
            rows.get(),
            if later == Success {
                vec![0, 2, 3, 5]
            } else {
                vec![0, 3]
            }
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_keeps_the_keys_unless_it_sets_its_own() {
    let sinker = udsink::batch(convert::i64, async |batch: Batch<i64>| {
        Ok(batch.reply(|&number| match number {
            0 => Message::default(),
            _ => Message::default().with_keys(Vec::new()),
        }))
    });
    let outcomes = send(&sinker, keyed("ab")).await;
    assert_eq!(outcomes.types(), [OnSuccess; 2]);
    let keys = outcomes
        .iter()
        .map(|outcome| outcome.message().unwrap().keys.clone().unwrap());
    assert_eq!(keys.collect::<Vec<_>>(), [vec!["a"], vec![]]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_in_a_reply_takes_its_keys_later_messages_along() {
    let sinker = udsink::batch(convert::i64, async |batch: Batch<i64>| {
        Ok(batch.reply(|&number| {
            if number == 1 {
                Outcome::failure("no")
            } else {
                Outcome::success()
            }
        }))
    });
    assert_eq!(
        send(&sinker, keyed("aaab")).await.types(),
        [Success, Failure, Failure, Success]
    );
}

#[tokio::test(start_paused = true)]
async fn one_outcome_stands_for_all_and_a_miscount_fails_all() {
    let sinker = udsink::batch(convert::bytes, async |_| Ok(Outcome::fallback()));
    assert_eq!(send(&sinker, numbers(2)).await.types(), [FallBack; 2]);
    let sinker = udsink::batch(convert::bytes, async |_| Ok(Outcomes::from_iter([()])));
    let deliveries = Engine::new(sinker.no_retry())
        .retries(0)
        .run(numbers(2))
        .await;
    assert!(
        deliveries
            .iter()
            .all(|story| story.error.as_ref().unwrap().contains("gave 1 for 2"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_panic_fails_its_call_and_the_handler_never_gets_an_empty_batch() {
    let (sinker, _, calls) = table!(|_, _| explode());
    assert_eq!(send(&sinker, ["x"]).await.types(), [FallBack]);
    assert_eq!(
        send(&sinker, ["1"]).await[0].error(),
        Some("the handler panicked: boom")
    );
    assert_eq!(calls.get(), [1]);
}
