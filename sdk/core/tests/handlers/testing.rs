use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::mpsc;
use udsink::sink::KeyValueGroup;
use udsink::testing::{Engine, Fate, OnFailure, request, send};
use udsink::{Batch, Datum, Datums, Message, Outcome, Response, SinkRequest, Sinker, convert};

use crate::support::*;

struct Forgetful;

#[udsink::async_trait]
impl Sinker for Forgetful {
    async fn sink(&self, _: mpsc::Receiver<SinkRequest>) -> Vec<Response> {
        Vec::new()
    }
}

#[tokio::test]
#[should_panic = "of 2 ids 2 had none"]
async fn send_shows_a_breach_even_inside_a_combinator() {
    send(&udsink::FanOut::new(Forgetful), numbers(2)).await;
}

#[tokio::test]
async fn an_adapter_also_answers_through_the_required_method() {
    let (requests, input) = mpsc::channel(2);
    requests.send(request("1").id("one").into()).await.unwrap();
    requests.send(request("x").id("two").into()).await.unwrap();
    drop(requests);
    let responses = accepting().0.sink(input).await;
    assert_eq!(
        responses,
        [Response::ok("one".into()), Response::fallback("two".into())]
    );
}

fn down() -> impl Sinker + Send + Sync {
    logged(|_, _| Err("down".into())).0
}

#[tokio::test(start_paused = true)]
async fn retries_run_out_as_the_strategy_says() {
    for (on_failure, fates) in [
        (OnFailure::Stop, vec![Fate::Failed]),
        (OnFailure::Fallback, vec![Fate::Fallback; 2]),
        (OnFailure::Drop, vec![Fate::Dropped; 2]),
    ] {
        let (fallback, diverted) = accepting();
        let engine = Engine::new(down())
            .fallback(fallback)
            .on_failure(on_failure);
        let engine = engine
            .batch_size(1)
            .retries(2)
            .backoff(Duration::from_secs(1));
        let start = tokio::time::Instant::now();
        let deliveries = engine.run(numbers(2)).await;
        assert_eq!(
            deliveries
                .iter()
                .map(|story| story.fate)
                .collect::<Vec<_>>(),
            fates
        );
        assert_eq!(
            (deliveries[0].attempts, deliveries[0].error.as_deref()),
            (3, Some("down"))
        );
        assert_eq!(start.elapsed().as_secs(), 2 * fates.len() as u64);
        assert_eq!(
            diverted.get().len(),
            if on_failure == OnFailure::Fallback {
                2
            } else {
                0
            }
        );
    }
}

#[tokio::test]
async fn a_fallback_sink_that_runs_out_or_diverts_stops_the_engine() {
    let engine = Engine::new(down())
        .fallback(accepting().0)
        .on_failure(OnFailure::Fallback);
    let story = engine.run(["not a number"]).await.remove(0);
    assert_eq!((story.fate, story.attempts), (Fate::Failed, 1));
    assert!(story.error.unwrap().contains("this is the fallback sink"));
}

#[tokio::test]
async fn a_new_message_replaces_what_the_engine_replaces() {
    let (primary, _) = logged(|number, _| {
        let group = KeyValueGroup::from(HashMap::from([("k".to_owned(), "new".to_owned())]));
        let message = Message::new(b"7".to_vec());
        Ok(match number {
            0 => Outcome::on_success(None),
            1 => Response::on_success(String::new(), message.build()).into(),
            2 => message
                .with_user_metadata(HashMap::from([("h".into(), group)]))
                .into(),
            3 => Outcome::serve(Some(b"reply".to_vec())),
            _ => Outcome::nack(None),
        })
    });
    let (confirmations, confirmed) = accepting();
    let requests = keyed("aaaaa")
        .into_iter()
        .map(|request| request.user_metadata("g", "k", "old"));
    let deliveries = Engine::new(primary)
        .on_success(confirmations)
        .run(requests)
        .await;
    assert_eq!(confirmed.get(), [0, 7, 7]);
    let forwarded =
        |number: usize| SinkRequest::from(deliveries[number].forwarded.clone().unwrap());
    assert_eq!(
        (forwarded(1).keys.len(), forwarded(1).user_metadata.groups()),
        (0, vec!["g".into()])
    );
    assert_eq!(
        (forwarded(2).keys.len(), forwarded(2).user_metadata.groups()),
        (1, vec!["h".into()])
    );
    assert_eq!(forwarded(2).id, deliveries[2].datum.id());
    assert_eq!(
        (deliveries[3].fate, forwarded(3).value),
        (Fate::Serve, b"reply".to_vec())
    );
    assert_eq!(deliveries[4].fate, Fate::Nack);
}

#[tokio::test]
async fn a_stream_is_batched_by_what_is_ready() {
    let (sizes, mut seen) = mpsc::unbounded_channel();
    let sinker = udsink::batch(convert::bytes, async move |batch: Batch<_>| {
        Ok(sizes.send(batch.len())?)
    });
    let engine = Engine::new(sinker).batch_size(3);
    let (requests, stream) = mpsc::unbounded_channel();
    let source = async move {
        numbers(4).for_each(|request| requests.send(request).unwrap());
        assert_eq!((seen.recv().await, seen.recv().await), (Some(3), Some(1)));
    };
    let stream = tokio_stream::wrappers::UnboundedReceiverStream::new(stream);
    assert_eq!(tokio::join!(engine.run_stream(stream), source).0.len(), 4);
}

#[tokio::test]
async fn a_batch_may_be_of_any_size() {
    for size in [0, usize::MAX] {
        let engine = Engine::new(accepting().0).batch_size(size);
        assert_eq!(engine.run(numbers(3)).await.len(), 3);
    }
}

#[tokio::test]
async fn the_fallback_sink_gets_reasons_in_the_order_of_settling() {
    let (primary, _) = logged(|number, datum| match (number, datum.retry_count()) {
        (0, Some(retry)) => Err(format!("down at retry {retry}").into()),
        (1, Some(0)) => Err("outdated".into()),
        (1, _) => Ok(Outcome::fallback()),
        _ => Ok(Outcome::fallback_because("é".repeat(1000))),
    });
    let seen = Log::new();
    let log = seen.clone();
    let (fallback, _) = logged(move |number, datum| {
        let reason = datum.fallback_reason().map(str::to_owned);
        log.push((number, reason, datum.retry_count()));
        Ok(Outcome::success())
    });
    let engine = Engine::new(primary).fallback(fallback);
    engine.on_failure(OnFailure::Fallback).run(numbers(3)).await;
    let expected = [
        (2, Some("é".repeat(512)), Some(0)),
        (1, None, Some(0)),
        (0, Some("down at retry 3".to_owned()), Some(0)),
    ];
    assert_eq!(seen.get(), expected);
}

#[tokio::test]
async fn an_engine_that_stops_forwards_nothing() {
    let (primary, _) = logged(|number, _| match number {
        0 => Ok(Outcome::fallback()),
        1 => Ok(Outcome::success()),
        _ => Err("down".into()),
    });
    let (fallback, diverted) = accepting();
    let engine = Engine::new(primary).fallback(fallback);
    let deliveries = engine.run(numbers(3)).await;
    let fates: Vec<_> = deliveries.iter().map(|story| story.fate).collect();
    assert_eq!(fates, [Fate::Failed, Fate::Success, Fate::Failed]);
    assert!(diverted.get().is_empty());
}

#[tokio::test(start_paused = true)]
async fn closing_calls_each_hook_side_by_side_within_the_deadline() {
    let closed = Log::new();
    let closing_after = |seconds| {
        let closed = closed.clone();
        let accept = async |datums: Datums| {
            let accept = |_: &Datum| Outcome::success();
            Ok(datums.iter().map(accept).collect())
        };
        udsink::from_fn(accept).on_close(async move || {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            closed.push(seconds);
        })
    };
    let engine = Engine::new(closing_after(20))
        .fallback(closing_after(10))
        .on_success(closing_after(15));
    engine.run(numbers(1)).await;
    assert!(closed.get().is_empty());
    engine.close().await.unwrap();
    assert_eq!(closed.get(), [10, 15, 20]);

    let engine = engine.stop_deadline(Duration::from_secs(12));
    engine.close().await.unwrap_err();
    assert_eq!(closed.get(), [10, 15, 20, 10]);
}
