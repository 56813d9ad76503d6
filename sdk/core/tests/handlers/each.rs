use std::time::Duration;

use anyhow::Context;
use tokio::time::{Instant, sleep};
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::testing::{Engine, Request, send};
use udsink::{BoxError, Item, Outcome, Poison, convert};

use crate::support::*;

const WRITE: Duration = Duration::from_millis(10);

/// How many writes' worth of paused time the batches take, side by side.
async fn rounds(concurrency: usize, batches: Vec<Vec<Request>>) -> u128 {
    let sinker = udsink::each(convert::bytes, async |_| {
        sleep(WRITE).await;
        Ok(())
    });
    let (sinker, start) = (sinker.concurrency(concurrency), Instant::now());
    futures_util::future::join_all(batches.into_iter().map(|batch| send(&sinker, batch))).await;
    start.elapsed().as_millis() / WRITE.as_millis()
}

#[tokio::test(start_paused = true)]
async fn concurrency_is_used_in_full_and_never_passed() {
    assert_eq!(rounds(50, vec![numbers(500).collect()]).await, 10);
    assert_eq!(rounds(50, vec![numbers(500).collect(); 2]).await, 20);
    assert_eq!(rounds(50, vec![keyed("aaab.b..")]).await, 3);
    assert_eq!(rounds(0, vec![keyed("...")]).await, 3);
}

#[tokio::test(start_paused = true)]
async fn by_default_messages_go_in_the_batchs_order() {
    let (sinker, calls) = accepting();
    send(&sinker, keyed("aab.ab")).await;
    assert_eq!(calls.get(), [0, 1, 2, 3, 4, 5]);
}

#[tokio::test(start_paused = true)]
async fn after_a_failure_the_keys_later_messages_wait_for_the_retry() {
    let (sinker, calls) = logged(|number, datum| match (number, datum.retry_count()) {
        (0 | 1, Some(0)) => Err("down".into()),
        _ => Ok(Outcome::success()),
    });
    let deliveries = Engine::new(sinker).run(keyed("a.ab.")).await;
    assert_eq!(calls.get(), [0, 1, 3, 4, 0, 2, 1]);
    assert!(
        deliveries[2]
            .error
            .as_ref()
            .unwrap()
            .contains("an earlier message failed")
    );
}

#[tokio::test(start_paused = true)]
async fn keys_that_join_to_one_path_are_still_different() {
    let (sinker, _) = logged(|number, _| {
        if number == 0 {
            Err("down".into())
        } else {
            Ok(().into())
        }
    });
    let keys = [vec!["a", "b"], vec!["a/b"], vec!["ab"], vec!["a", "b"]];
    let requests = numbers(4)
        .zip(keys)
        .map(|(request, keys)| request.keys(keys));
    assert_eq!(
        send(&sinker, requests).await.types(),
        [Failure, Success, Success, Failure]
    );
}

#[tokio::test(start_paused = true)]
async fn a_panic_fails_that_message_only() {
    let (sinker, _) = logged(|number, _| {
        if number == 1 {
            explode()
        } else {
            Ok(().into())
        }
    });
    assert_eq!(
        send(&sinker, numbers(3)).await.types(),
        [Success, Failure, Success]
    );
    let converter = |datum: &udsink::Datum| {
        if datum.value() == b"1" {
            explode()
        } else {
            convert::i64(datum)
        }
    };
    let sinker = udsink::each(converter, async |_| Ok(()));
    assert_eq!(
        send(&sinker, numbers(3)).await.types(),
        [Success, Failure, Success]
    );
}

#[derive(Debug, thiserror::Error)]
enum Own {
    #[error("cannot store")]
    Source(#[source] BoxError),
    #[error(transparent)]
    Transparent(Poison),
}

#[tokio::test(start_paused = true)]
async fn poison_is_recognised_through_any_wrapper() {
    let wrappers: [fn(Poison) -> BoxError; 6] = [
        |poison| poison.into(),
        |poison| anyhow::Error::from(poison).into(),
        |poison| Err::<(), _>(poison).context("storing").unwrap_err().into(),
        |poison| Own::Source(poison.into()).into(),
        |poison| Own::Transparent(poison).into(),
        |poison| std::io::Error::other(poison).into(),
    ];
    let (sinker, _) = logged(move |number, _| Err(wrappers[number as usize](Poison::new("bad"))));
    assert_eq!(send(&sinker, numbers(6)).await.types(), [FallBack; 6]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_names_its_causes_and_a_service_may_have_its_own_error() {
    let service =
        tower::service_fn(async |_: Item<i64>| Err::<(), _>(Own::Source("disk full".into())));
    let outcomes = send(&udsink::each_service(convert::i64, service), numbers(1)).await;
    assert_eq!(outcomes[0].error(), Some("cannot store: disk full"));
}
