use std::future::{Ready, ready};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tower::limit::{ConcurrencyLimitLayer, RateLimitLayer};
use tower::retry::{Policy, RetryLayer};
use tower::{ServiceBuilder, timeout::TimeoutLayer};
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::testing::send;
use udsink::{Batch, BoxError, Item, Poison, convert};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

async fn nap(seconds: Item<i64>) -> Result<(), BoxError> {
    sleep(SECOND * seconds.value as u32).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_time_out_fails_one_message() {
    let sinker = udsink::each(convert::i64, nap).layer(TimeoutLayer::new(2 * SECOND));
    assert_eq!(
        send(&sinker, ["1", "3", "1"]).await.types(),
        [Success, Failure, Success]
    );
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_holds_across_batches_and_does_not_eat_the_time_out() {
    let layers = ServiceBuilder::new()
        .rate_limit(10, SECOND)
        .timeout(SECOND / 10);
    let sinker = udsink::each(convert::i64, nap)
        .concurrency(32)
        .layer(layers);
    let start = Instant::now();
    for _ in 0..2 {
        assert_eq!(send(&sinker, ["0"; 25]).await.types(), [Success; 25]);
    }
    assert_eq!(start.elapsed().as_secs(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_concurrency_limit_below_the_adapters_does_not_deadlock() {
    let sinker = udsink::each(convert::i64, nap)
        .concurrency(10)
        .layer(ConcurrencyLimitLayer::new(2));
    let start = Instant::now();
    assert_eq!(send(&sinker, ["1"; 10]).await.types(), [Success; 10]);
    assert_eq!(start.elapsed().as_secs(), 5);
}

#[derive(Clone)]
struct UnlessPoison;

impl<Request: Clone, Reply> Policy<Request, Reply, BoxError> for UnlessPoison {
    type Future = Ready<()>;

    fn retry(
        &mut self,
        _: &mut Request,
        result: &mut Result<Reply, BoxError>,
    ) -> Option<Ready<()>> {
        result
            .as_ref()
            .is_err_and(|error| !Poison::is_in(&**error))
            .then(|| ready(()))
    }

    fn clone_request(&mut self, request: &Request) -> Option<Request> {
        Some(request.clone())
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_retried_in_place_and_poison_passes_through_the_layers() {
    let log = Log::new();
    let calls = log.clone();
    let sinker = udsink::batch(convert::i64, move |batch: Batch<i64>| async move {
        calls.push(batch.len());
        match calls.get().len() {
            1 => Err("down".into()),
            _ if batch.values().any(|&value| value == 1) => Err(Poison::new("bad").into()),
            _ => Ok(()),
        }
    })
    .layer(TimeoutLayer::new(SECOND))
    .layer(RetryLayer::new(UnlessPoison))
    .layer(RateLimitLayer::new(1, SECOND));
    assert_eq!(send(&sinker, numbers(2)).await.types(), [Success, FallBack]);
    assert_eq!(log.get(), [2, 2, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn any_sinker_can_be_layered() {
    let sinker = udsink::layered(udsink::each(convert::i64, nap))
        .layer(TimeoutLayer::new(3 * SECOND))
        .no_retry();
    assert_eq!(send(&sinker, ["1", "x"]).await.types(), [Success, FallBack]);
    assert_eq!(send(&sinker, ["2", "2"]).await.types(), [Failure; 2]);
}
