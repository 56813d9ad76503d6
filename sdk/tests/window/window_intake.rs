//! What is stored, and what is not.

use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::testing::{self, request};
use udsink::window::Cause::{Count, Time};
use udsink::window::{Closed, Window, Windowed};
use udsink::{Datum, OnPoison, SinkRequest, Sinker, convert};

use crate::window_rig::{Rig, at, secs};

#[tokio::test]
async fn a_redelivery_is_stored_once_and_a_reused_id_is_kept() {
    let mut rig = Rig::new(Window::time(secs(100))).await;
    let message = |value| request(value).id("in-1-0").event_time(at(5));
    rig.send([message("a"), message("a")]).await;
    rig.restart(Window::time(secs(100)), secs(0)).await;
    let others = [
        message("b"),
        message("a").keys(["k"]),
        message("a").event_time(at(6)),
    ];
    rig.send([message("a").retry_count(3)]).await;
    rig.send(others).await;
    rig.clock.advance(secs(100));
    rig.expect(&[(1000, 1100, Time, "a b a a")]).await;
}

#[tokio::test]
async fn fingerprints_outlive_their_window_and_a_restart_by_an_hour() {
    let mut rig = Rig::new(Window::count(1)).await;
    let message = request("a");
    rig.send([message.clone()]).await;
    rig.expect(&[(1000, 1000, Count, "a")]).await;
    rig.restart(Window::count(1), secs(100_000)).await;
    rig.clock.advance(secs(3599));
    rig.send(["b"]).await;
    assert_eq!(rig.calls().await.len(), 1);
    rig.send([message.clone()]).await;
    rig.expect(&[]).await;

    rig.clock.advance(secs(1));
    // What is due to be forgotten goes before the next delivery.
    rig.send(["c"]).await;
    assert_eq!(rig.calls().await.len(), 1);
    rig.send([message]).await;
    assert_eq!(rig.calls().await[0].values, ["a"]);
}

#[tokio::test]
async fn the_whole_message_comes_back() {
    let dir = tempfile::tempdir().unwrap();
    let (datums, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let handler = async move |window: Closed<_>| Ok(datums.send(window.items().next().await?)?);
    let sink = Windowed::open(&dir, Window::count(1), convert::bytes, handler)
        .await
        .unwrap();
    let sent = request(vec![0xff; 3 << 20])
        .keys(["eu", ""])
        .header("h", "v")
        .watermark(at(3));
    let sent = Datum::from(sent.user_metadata("group", "key", "value"));

    let (requests, input) = tokio::sync::mpsc::channel(1);
    requests
        .send(SinkRequest::from(sent.clone()))
        .await
        .unwrap();
    drop(requests);
    assert_eq!(sink.sink(input).await[0].response_type, Success);
    let got = seen.recv().await.flatten().unwrap().datum;
    assert_eq!(got.fingerprint(), sent.fingerprint());
    assert_eq!((got.header("h"), got.watermark()), (Some("v"), Some(at(3))));
    assert_eq!(got.user_metadata().value("group", "key"), b"value");
}

#[tokio::test]
async fn a_message_that_does_not_convert_is_never_stored() {
    for (policy, answer) in [(OnPoison::Fallback, FallBack), (OnPoison::Retry, Failure)] {
        let options = Windowed::options().on_poison(policy);
        let rig = Rig::with(Window::count(2), options, tempfile::tempdir().unwrap()).await;
        let outcomes = testing::send(&rig.sink, [&b"a"[..], b"\xff", b"b"]).await;
        assert_eq!(outcomes.types(), [Success, answer, Success]);
        rig.expect(&[(1000, 1000, Count, "a b")]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn streams_side_by_side_lose_and_repeat_nothing() {
    let rig = Rig::new(Window::count(70)).await;
    let stream = async |stream: usize| {
        for batch in 0..7 {
            rig.send((0..10).map(|n| format!("{stream}{batch}{n}")))
                .await;
        }
    };
    futures_util::future::join_all((0..4).map(stream)).await;
    let values = rig.calls().await.into_iter().flat_map(|call| call.values);
    let mut values: Vec<usize> = values.map(|value| value.parse().unwrap()).collect();
    values.sort();
    assert_eq!(
        values,
        (0..400).filter(|n| n % 100 < 70).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn a_store_that_was_deleted_acknowledges_nothing() {
    let rig = Rig::new(Window::count(9)).await;
    std::fs::remove_dir_all(&rig.dir).unwrap();
    let outcomes = testing::send(&rig.sink, ["a"]).await;
    assert!(outcomes[0].error().unwrap().contains("windows.sqlite"));
}
