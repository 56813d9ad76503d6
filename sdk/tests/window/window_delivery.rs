//! What happens to a window after it has closed.

use std::time::Duration;

use udsink::window::Cause::Count;
use udsink::window::{Closed, Error, Window, Windowed};
use udsink::{Poison, convert, testing};

use crate::window_rig::{Mood, Rig, secs};

#[tokio::test]
async fn a_failure_is_retried_with_a_doubling_backoff_across_restarts() {
    let options = Windowed::options().backoff(secs(10), secs(30));
    let mut rig = Rig::with(Window::count(2), options, tempfile::tempdir().unwrap()).await;
    rig.set(Mood::Fail);
    rig.send(["a", "b", "c", "d"]).await;
    let first = rig.call().await;
    for (attempt, wait, mood) in [
        (2, 10, Mood::Panic),
        (3, 20, Mood::Fail),
        (4, 30, Mood::Succeed),
    ] {
        rig.set(mood);
        rig.restart(Window::count(2), secs(wait) - Duration::from_millis(1))
            .await;
        for _ in 0..5 {
            assert_eq!(rig.counts().await, [0, 2, 0, 4]);
        }
        assert!(rig.is_quiet().await, "try {attempt} came early");
        rig.clock.advance(Duration::from_millis(1));
        let again = rig.call().await;
        assert_eq!(
            (again.window.id(), again.window.attempt()),
            (first.window.id(), attempt)
        );
        assert_eq!(again.values, ["a", "b"]);
    }
    rig.expect(&[(1000, 1000, Count, "c d")]).await;
    assert_eq!(rig.counts().await, [0; 4]);
}

#[tokio::test]
async fn a_stalled_handler_blocks_no_batch_and_its_window_survives() {
    let mut rig = Rig::new(Window::count(2)).await;
    rig.set(Mood::Stall);
    rig.send(["a", "b"]).await;
    let first = rig.call().await;
    rig.send(["c"]).await;
    rig.set(Mood::Succeed);
    rig.restart(Window::count(2), secs(1)).await;
    let again = rig.call().await;
    assert_eq!(
        (again.window.id(), again.window.attempt()),
        (first.window.id(), 2)
    );
    assert_eq!(again.values, first.values);
}

#[tokio::test]
async fn a_poison_window_is_set_aside_kept_and_tried_again() {
    let mut rig = Rig::new(Window::count(1)).await;
    rig.set(Mood::Poison);
    rig.send(["a"]).await;
    let id = rig.calls().await[0].window.id().to_owned();
    rig.set(Mood::Succeed);
    rig.restart(Window::count(1), secs(1_000_000)).await;
    rig.send(["b"]).await;
    rig.expect(&[(1_001_000, 1_001_000, Count, "b")]).await;
    assert_eq!(rig.counts().await, [0, 0, 1, 1]);

    assert_eq!(rig.sink.retry_set_aside().await.unwrap(), 1);
    let again = rig.call().await;
    assert_eq!((again.window.id(), &*again.values[0]), (&*id, "a"));
    rig.expect(&[]).await;
    assert_eq!(rig.counts().await, [0; 4]);
}

#[tokio::test]
async fn ids_sort_in_order_and_differ_between_stores() {
    let mut ids = Vec::new();
    for _ in 0..2 {
        let rig = Rig::new(Window::count(1)).await;
        rig.send(["x"; 11]).await;
        let calls = rig.calls().await;
        assert!(calls.is_sorted_by_key(|call| call.window.id()));
        ids.extend(calls.iter().map(|call| call.window.id().to_owned()));
    }
    assert_eq!(
        ids.iter().collect::<std::collections::HashSet<_>>().len(),
        22
    );
}

#[tokio::test]
async fn a_window_of_many_pages_streams_in_order_and_frees_its_room() {
    let rig = Rig::new(Window::count(12_000)).await;
    let values: Vec<_> = (0..12_000).map(|n| format!("{n:256}")).collect();
    rig.send(values.clone()).await;
    let call = rig.calls().await.remove(0);
    assert!(call.values == values);
    assert!(rig.sink.status().await.unwrap().disk_bytes < 1 << 20);
    let error = call.window.items().next().await.unwrap_err().to_string();
    assert!(error.contains("lacks 12000 of its messages"), "{error}");
}

#[tokio::test]
async fn a_message_that_no_longer_converts_is_poison_and_can_be_skipped() {
    let rig = Rig::new(Window::count(9)).await;
    rig.send(["one", "2"]).await;
    rig.sink.stop().await;
    let (results, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let handler = async move |window: Closed<i64>| {
        let mut items = window.items();
        let is_poison = items
            .next()
            .await
            .is_err_and(|error| Poison::is_in(&*error));
        Ok(results.send((is_poison, items.next().await?.map(|item| item.value)))?)
    };
    let sink = Windowed::open(&rig.dir, Window::count(9), convert::i64, handler)
        .await
        .unwrap();
    sink.flush().await.unwrap();
    assert_eq!(seen.recv().await, Some((true, Some(2))));
}

#[tokio::test]
async fn a_stopped_sink_fails_batches_and_ends_a_drain() {
    let rig = Rig::new(Window::count(1)).await;
    rig.set(Mood::Stall);
    rig.send(["a"]).await;
    let (drained, ()) = tokio::join!(rig.sink.drain(), async {
        rig.call().await;
        rig.sink.stop().await;
    });
    assert!(matches!(drained, Err(Error::Stopped)));
    let outcomes = testing::send(&rig.sink, ["b"]).await;
    assert_eq!(
        outcomes[0].error(),
        Some("the store of windows has been stopped")
    );
}

#[cfg(feature = "metrics")]
#[tokio::test]
async fn messages_and_windows_are_counted() {
    use metrics_util::debugging::{DebugValue, DebuggingRecorder};

    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let rig = Rig::new(Window::count(2)).await;
    let twice = testing::request("a");
    rig.set(Mood::Poison);
    rig.send([twice.clone(), twice, "b".into()]).await;
    rig.calls().await;
    let mut counts = Vec::new();
    for (key, _, _, value) in recorder.snapshotter().snapshot().into_vec() {
        let DebugValue::Counter(count) = value else {
            continue;
        };
        let result = key.key().labels().next().unwrap().value();
        counts.push(format!("{} {result} {count}", key.key().name()));
    }
    counts.sort();
    let expected = [
        "udsink_window_messages_total duplicate 1",
        "udsink_window_messages_total stored 2",
        "udsink_windows_total set_aside 1",
    ];
    assert_eq!(counts, expected);
}

#[cfg(feature = "metrics")]
#[tokio::test]
async fn the_gauges_follow_the_queue_while_the_handler_hangs() {
    use metrics_util::debugging::{DebugValue, DebuggingRecorder};

    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let rig = Rig::new(Window::count(1)).await;
    rig.set(Mood::Poison);
    rig.send(["a"]).await;
    rig.calls().await;
    rig.set(Mood::Stall);
    rig.send(["b".repeat(500_000)]).await;
    rig.clock.advance(secs(40));
    rig.send(["c"]).await;
    rig.clock.advance(secs(2));

    let gauges = loop {
        let mut gauges = std::collections::HashMap::new();
        for (key, _, _, value) in recorder.snapshotter().snapshot().into_vec() {
            if let DebugValue::Gauge(value) = value {
                gauges.insert(key.key().name().to_owned(), value.into_inner());
            }
        }
        if gauges.get("udsink_window_oldest_waiting_seconds") == Some(&42.0) {
            break gauges;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    };
    assert_eq!(gauges["udsink_windows_waiting"], 2.0);
    assert_eq!(gauges["udsink_windows_set_aside"], 1.0);
    assert!((500_000.0..700_000.0).contains(&gauges["udsink_window_disk_bytes"]));
}
