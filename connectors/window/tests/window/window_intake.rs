//! What is stored, and what is not.

use std::collections::HashMap;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use udsink::ResponseType::{Failure, Success};
use udsink::testing::{self, request};
use udsink::window::Cause::{Bytes, Count, Time};
use udsink::window::{Closed, Window, Windowed};
use udsink::{Datum, SinkRequest, Sinker, convert};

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
        message("a").header("shop", "north"),
        message("a").header("shop", "south"),
        message("a").user_metadata("group", "key", "value"),
    ];
    rig.send([message("a").retry_count(3)]).await;
    rig.send(others.clone()).await;
    rig.send(others).await;
    rig.clock.advance(secs(100));
    rig.expect(&[(1000, 1100, Time, "a b a a a a a")]).await;
}

#[tokio::test]
async fn a_message_is_recognised_after_its_window_and_a_restart_for_an_hour() {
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
    assert_eq!(got.identity(), sent.identity());
    assert_eq!((got.header("h"), got.watermark()), (Some("v"), Some(at(3))));
    assert_eq!(got.user_metadata().value("group", "key"), b"value");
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

#[tokio::test]
async fn a_users_identity_recognises_a_message_whose_id_and_time_have_changed() {
    let options = Windowed::options().identity(|datum| {
        assert_ne!(datum.value(), b"bug");
        datum.header("order").map(str::to_owned)
    });
    let mut rig = Rig::with(Window::count(99), options, tempfile::tempdir().unwrap()).await;
    let order =
        |value, order: &str, time| request(value).header("order", order).event_time(at(time));
    let [long_1, long_2] = ["1", "2"].map(|end| "x".repeat(100) + end);
    let plain = request("plain");
    rig.send([order("a", "A", 1), order("a", "A", 2), plain.clone()])
        .await;
    rig.send([order("b", &long_1, 1), order("c", &long_2, 1)])
        .await;
    rig.send([order("blank", "", 1), order("blank", "", 1)])
        .await;
    assert_eq!(
        rig.flushed().await,
        ["a", "plain", "b", "c", "blank", "blank"]
    );

    rig.restart(Window::count(99), secs(0)).await;
    let batch = [order("a", "A", 3), plain, order("d", "D", 3), "bug".into()];
    let outcomes = testing::send(&rig.sink, batch).await;
    assert_eq!(outcomes.types(), [Success, Success, Success, Failure]);
    assert_eq!(rig.flushed().await, ["d"]);
}

#[tokio::test]
async fn a_window_closes_on_its_bytes_across_batches_and_restarts() {
    let window = Window::time(secs(100)).or_bytes(6).or_count(4);
    let mut rig = Rig::new(window.clone()).await;
    let twice = request("abc");
    rig.send([twice.clone(), twice, "de".into()]).await;
    rig.restart(window, secs(0)).await;
    rig.expect(&[]).await;
    rig.send(["f", "oversize", "1", "2", "3", "4", "rest"])
        .await;
    rig.clock.advance(secs(100));
    rig.expect(&[
        (1000, 1100, Bytes, "abc de f"),
        (1000, 1100, Bytes, "oversize"),
        (1000, 1100, Count, "1 2 3 4"),
        (1000, 1100, Time, "rest"),
    ])
    .await;
    let empty = Window::count(1).or_bytes(0);
    let refused = Windowed::open(&rig.dir, empty, convert::utf8, async |_| Ok(())).await;
    assert!(refused.unwrap_err().to_string().contains("at least 1 byte"));
}

#[tokio::test]
async fn messages_of_every_size_keep_their_order_across_records_and_pages() {
    let rig = Rig::new(Window::count(9999)).await;
    let sizes = [
        0, 1, 300, 100_000, 200_000, 262_144, 5, 1_200_000, 0, 70_000,
    ];
    let value = |n: usize| ["a", "b", "c"][n % 3].repeat(sizes[n % sizes.len()]);
    let values: Vec<_> = (0..33).map(value).collect();
    for batch in values.chunks(13) {
        rig.send(batch.to_vec()).await;
    }
    assert!(rig.flushed().await == values);
}

#[tokio::test]
async fn forgetting_one_window_frees_its_room_and_keeps_the_others_keys() {
    let rig = Rig::new(Window::count(3000)).await;
    // The two windows' keys alternate in the index, which takes more than one step to purge.
    let batch =
        |parity: i64| (0..3000).map(move |n| request("x").id("i").event_time(at(2 * n + parity)));
    for parity in [0, 1] {
        rig.clock.advance(secs(1800));
        rig.send(batch(parity)).await;
        assert_eq!(rig.calls().await.len(), 1);
    }
    let disk_bytes = async || rig.sink.status().await.unwrap().disk_bytes;
    let both = disk_bytes().await;
    // What is due to be forgotten goes before the next delivery.
    let pass = async |seconds| {
        rig.clock.advance(secs(seconds));
        rig.send(["tick"]).await;
        rig.flushed().await
    };
    assert_eq!(pass(1800).await, ["tick"]);
    rig.send(batch(1)).await;
    assert_eq!(rig.counts().await, [0; 4]);
    rig.send(batch(0).take(7)).await;
    assert_eq!(rig.counts().await, [1, 0, 0, 7]);
    assert_eq!(pass(1800).await.len(), 8);
    assert!(disk_bytes().await < both - 6000 * 20);
}

/// Keys that interleave, across windows that are open, delivered and forgotten.
#[tokio::test]
async fn redeliveries_in_any_order_are_recognised_exactly_while_they_are_remembered() {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    for (count, times) in [(1000, 900), (40, 900), (7, 2)] {
        let rig = Rig::new(Window::count(count)).await;
        let mut forgotten_in = HashMap::new();
        for round in 0..8 {
            let mut expected = Vec::new();
            for _ in 0..3 {
                let first = random.next_u32();
                let step = random.next_u32() % 9;
                let numbers = (0..50).map(|n| (first % 900 + n * step) % 900);
                let mut batch = Vec::new();
                for number in numbers {
                    let value = number.to_string();
                    let time = i64::from(number % times) - 1;
                    batch.push(request(value.clone()).id(&value).event_time(at(time)));
                    if forgotten_in.get(&number).is_none_or(|&end| end <= round) {
                        forgotten_in.insert(number, round + 3);
                        expected.push(value);
                    }
                }
                rig.send(batch).await;
            }
            assert_eq!(rig.flushed().await, expected, "{count}, round {round}");
            // What is due to be forgotten goes before the next delivery.
            rig.clock.advance(secs(1200));
            rig.send(["tick"]).await;
            rig.flushed().await;
        }
    }
}
