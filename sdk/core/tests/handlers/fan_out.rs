use std::time::Duration;

use tokio::time::{Instant, sleep};
use udsink::ResponseType::{Failure, Success};
use udsink::testing::{Engine, Fate, request, send};
use udsink::{FanOut, Message, Outcome, Sinker, convert};

use crate::support::*;

/// Fails message 1 on its first try.
fn flaky() -> (impl Sinker + Send + Sync, Log<i64>) {
    logged(|number, datum| match (number, datum.retry_count()) {
        (1, Some(0)) => Err("down".into()),
        _ => Ok(().into()),
    })
}

/// On paused time, this returns once every task is idle.
async fn idle() {
    sleep(Duration::from_secs(1)).await;
}

#[tokio::test(start_paused = true)]
async fn a_retry_goes_only_to_the_branch_that_failed_and_keeps_the_others_outcome() {
    let (steady, stored) = logged(|_, _| Ok(Message::new(b"receipt".to_vec()).into()));
    let ((flaky, tried), (extra, seen)) = (flaky(), accepting());
    let fan_out = FanOut::new(steady).required(flaky).best_effort(extra);
    let deliveries = Engine::new(fan_out).run(numbers(3)).await;
    idle().await;
    assert_eq!(
        (stored.get(), seen.get(), tried.get()),
        (vec![0, 1, 2], vec![0, 1, 2], vec![0, 1, 2, 1])
    );
    assert_eq!(
        (deliveries[1].fate, deliveries[1].attempts),
        (Fate::OnSuccess, 2)
    );
    assert_eq!(
        deliveries[1].forwarded.as_ref().unwrap().value(),
        b"receipt"
    );
}

#[tokio::test]
async fn a_message_is_remembered_by_its_identity_whatever_its_retry_count() {
    let (steady, stored) = accepting();
    let fan_out = FanOut::new(steady).required(flaky().0);
    let one = request("1").id("reused");
    send(&fan_out, [one.clone()]).await;
    send(&fan_out, [one.clone()]).await;
    send(&fan_out, [request("2").id("reused").retry_count(1)]).await;
    assert_eq!(
        send(&fan_out, [one.retry_count(1)]).await.types(),
        [Success]
    );
    assert_eq!(stored.get(), [1, 2]);
}

#[tokio::test]
async fn a_message_with_other_headers_is_another_message() {
    let (steady, stored) = accepting();
    let fan_out = FanOut::new(steady).required(flaky().0);
    let one = request("1").id("shared");
    send(&fan_out, [one.clone().header("shop", "north")]).await;
    send(&fan_out, [one.header("shop", "south").retry_count(1)]).await;
    assert_eq!(stored.get(), [1, 1]);
}

#[tokio::test]
async fn what_the_bounded_memory_forgets_is_sent_again() {
    let (steady, stored) = logged(|_, _| Ok(Message::new(vec![0; 1 << 20]).into()));
    let fan_out = FanOut::new(steady).required(logged(|_, _| Err("down".into())).0);
    let requests: Vec<_> = numbers(40).collect();
    assert_eq!(
        send(&fan_out, requests.clone()).await.types(),
        [Failure; 40]
    );
    send(
        &fan_out,
        [39, 0].map(|number| requests[number].clone().retry_count(1)),
    )
    .await;
    assert_eq!(stored.get()[40..], [0]);
}

#[tokio::test]
async fn a_forgotten_message_takes_the_later_ones_along() {
    let (steady, stored) = accepting();
    let fan_out = FanOut::new(steady).required(flaky().0);
    let requests = keyed("aaaa");
    send(&fan_out, requests[1..].to_vec()).await;
    let retries = [1, 0, 2, 3].map(|number| requests[number].clone().retry_count(1));
    assert_eq!(send(&fan_out, retries).await.types(), [Success; 4]);
    assert_eq!(stored.get(), [1, 2, 3, 0, 2, 3]);
}

#[tokio::test]
async fn after_the_engine_has_gone_every_branch_gets_the_whole_batch_again() {
    let (steady, stored) = accepting();
    let fan_out = FanOut::new(steady).required(flaky().0);
    let datums = Vec::from_iter(keyed("aa").into_iter().map(udsink::Datum::from));
    let (context, handle) = udsink::Context::stoppable();
    fan_out.sink_datums(context.datums(datums.clone())).await;
    handle.disconnect();
    for datum in datums {
        fan_out.sink_datums(vec![datum].into()).await;
    }
    assert_eq!(stored.get(), [0, 1, 0, 1]);
}

#[tokio::test(start_paused = true)]
async fn outcomes_merge_by_precedence() {
    let ranked = [
        Outcome::success(),
        Outcome::on_success(None),
        Outcome::serve(None),
        Outcome::fallback(),
        Outcome::nack(None),
        Outcome::failure("down"),
    ];
    let branch = |rank: usize| {
        udsink::batch(convert::bytes, {
            let outcome = ranked[rank].clone();
            async |_| Ok(outcome)
        })
    };
    for (first, second) in (0..6).flat_map(|first| (0..6).map(move |second| (first, second))) {
        let merged = send(&FanOut::new(branch(first)).required(branch(second)), ["x"]).await;
        assert_eq!(merged[0], ranked[first.max(second)]);
    }
}

#[tokio::test(start_paused = true)]
async fn branches_run_side_by_side_and_nobody_waits_for_best_effort() {
    let slow = |seconds| {
        udsink::batch(convert::bytes, async move |_| {
            sleep(Duration::from_secs(seconds)).await;
            Ok(())
        })
    };
    let (fan_out, start) = (
        FanOut::new(slow(2)).required(slow(3)).best_effort(slow(60)),
        Instant::now(),
    );
    assert_eq!(send(&fan_out, ["x"]).await.types(), [Success]);
    assert_eq!(start.elapsed().as_secs(), 3);
}

#[tokio::test(start_paused = true)]
async fn what_best_effort_misses_is_counted() {
    let (broken, _) = logged(|number, _| match number {
        0 => Err("down".into()),
        1 => explode(),
        2 => Ok(Outcome::fallback()),
        _ => Ok(().into()),
    });
    let fan_out = FanOut::new(accepting().0).best_effort(broken);
    assert_eq!(send(&fan_out, numbers(5)).await.types(), [Success; 5]);
    idle().await;
    assert_eq!(fan_out.missed(), 3);

    let dead = udsink::batch(convert::bytes, |_| std::future::pending::<Result<(), _>>());
    let fan_out = FanOut::new(udsink::batch(convert::bytes, async |_| Ok(()))).best_effort(dead);
    for _ in 0..20 {
        assert_eq!(send(&fan_out, [vec![0; 1 << 20]]).await.types(), [Success]);
    }
    assert_eq!(fan_out.missed(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_cancelled_forgets_no_branch_that_has_the_message() {
    let (steady, stored) = accepting();
    let stalling = udsink::each(convert::i64, async |item: udsink::Item<i64>| {
        match item.datum.retry_count() {
            Some(1) => Err("down".into()),
            Some(3) => Ok(()),
            _ => std::future::pending().await,
        }
    });
    let sink = udsink::layered(FanOut::new(steady).required(stalling.no_retry())).no_retry();
    let sink = sink.layer(tower::timeout::TimeoutLayer::new(Duration::from_secs(1)));
    let deliveries = Engine::new(sink).run(numbers(1)).await;
    assert_eq!(
        (deliveries[0].fate, deliveries[0].attempts),
        (Fate::Success, 4)
    );
    assert_eq!(stored.get(), [0]);
}

#[tokio::test(start_paused = true)]
async fn a_best_effort_queue_outlives_its_stream_and_is_drained_at_the_close() {
    let log = Log::new();
    let seen = log.clone();
    let slow = udsink::each(convert::i64, async move |item: udsink::Item<i64>| {
        sleep(Duration::from_secs(1)).await;
        seen.push(item.value);
        Ok(())
    });
    let fan_out = FanOut::new(accepting().0).best_effort(slow.retry(udsink::Retry::default()));
    let (context, handle) = udsink::Context::stoppable();
    for request in numbers(5) {
        fan_out
            .sink_datums(context.datums(vec![request.into()]))
            .await;
    }
    handle.disconnect();
    fan_out.close_sink().await;
    assert_eq!((log.get(), fan_out.missed()), (vec![0, 1, 2, 3, 4], 0));
}

#[tokio::test(start_paused = true)]
async fn a_best_effort_queue_pins_no_buffer_of_the_transport() {
    let dead = udsink::batch(convert::bytes, |_| std::future::pending::<Result<(), _>>());
    let fan_out = FanOut::new(logged(|_, _| Err("down".into())).0).best_effort(dead);
    let buffer = bytes::Bytes::from(udsink::Datum::from(request("1")).encoded().to_vec());
    let datum = udsink::Datum::decode(buffer.clone()).unwrap();
    fan_out
        .sink_datums(udsink::Context::default().datums(vec![datum]))
        .await;
    assert!(buffer.is_unique());
}
