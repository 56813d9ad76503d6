//! What happens to a window after it has closed.

use std::time::Duration;

use udsink::window::Cause::Count;
use udsink::window::{Closed, Error, Window, Windowed};
use udsink::{convert, testing};

use crate::window_rig::{Mood, Rig, copy_of, eventually, secs, within};

#[tokio::test]
async fn a_failure_is_retried_with_a_doubling_backoff_across_restarts() {
    let options = Windowed::options().backoff(secs(8), secs(20));
    let mut rig = Rig::with(Window::count(2), options, tempfile::tempdir().unwrap()).await;
    rig.set(Mood::Fail);
    rig.send(["a", "b", "c", "d"]).await;
    let first = rig.call().await;
    // Each wait varies by a quarter, and never passes the maximum.
    for (attempt, least, most, mood) in [
        (2, 6, 10, Mood::Panic),
        (3, 12, 20, Mood::Fail),
        (4, 15, 20, Mood::Succeed),
    ] {
        rig.set(mood);
        rig.restart(Window::count(2), secs(least) - Duration::from_millis(1))
            .await;
        rig.assert_stays_quiet().await;
        assert_eq!(rig.counts().await, [0, 2, 0, 4]);
        rig.clock
            .advance(secs(most - least) + Duration::from_millis(1));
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
async fn a_poison_window_is_set_aside_and_tried_again_on_request_and_at_each_start() {
    let mut rig = Rig::new(Window::count(1)).await;
    rig.set(Mood::Poison);
    rig.send(["a"]).await;
    let id = rig.calls().await[0].window.id().to_owned();
    rig.set(Mood::Succeed);
    rig.clock.advance(secs(1_000_000));
    rig.send(["b"]).await;
    rig.expect(&[(1_001_000, 1_001_000, Count, "b")]).await;
    assert_eq!(rig.counts().await, [0, 0, 1, 1]);

    rig.set(Mood::Poison);
    assert_eq!(rig.sink.retry_set_aside().await.unwrap(), 1);
    assert_eq!(rig.calls().await[0].window.id(), id);
    assert_eq!(rig.counts().await, [0, 0, 1, 1]);

    rig.set(Mood::Succeed);
    rig.restart(Window::count(1), secs(0)).await;
    let again = rig.call().await;
    assert_eq!((again.window.id(), &*again.values[0]), (&*id, "a"));
    rig.expect(&[]).await;
    assert_eq!(rig.counts().await, [0; 4]);
}

#[tokio::test]
async fn a_throttled_window_waits_as_long_as_the_destination_asks() {
    let options = Windowed::options().backoff(secs(1), secs(1));
    let rig = Rig::with(Window::count(1), options, tempfile::tempdir().unwrap()).await;
    rig.set(Mood::Throttle);
    rig.send(["a"]).await;
    rig.call().await;
    // This lets the failure be recorded before the clock moves.
    rig.assert_stays_quiet().await;
    rig.set(Mood::Succeed);
    rig.clock.advance(secs(49));
    rig.assert_stays_quiet().await;
    rig.clock.advance(secs(1));
    assert_eq!(rig.call().await.window.attempt(), 2);
}

#[tokio::test]
async fn an_outage_sets_no_window_aside_and_its_backoff_grows_to_minutes() {
    for mood in [Mood::Fail, Mood::Suspect] {
        let rig = Rig::new(Window::count(1)).await;
        rig.set(mood);
        rig.send(["a", "b"]).await;
        rig.call().await;
        for _ in 0..20 {
            rig.assert_stays_quiet().await;
            rig.clock.advance(secs(300));
            assert_eq!(rig.call().await.values, ["a"]);
        }
        rig.assert_stays_quiet().await;
        rig.set(Mood::Succeed);
        rig.clock.advance(secs(224));
        rig.assert_stays_quiet().await;
        assert_eq!(rig.counts().await, [0, 2, 0, 2]);
        rig.clock.advance(secs(76));
        assert_eq!(rig.flushed().await, ["a", "b"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_try_is_cancelled_after_an_hour_and_the_next_gets_twice_as_long() {
    let dir = tempfile::tempdir().unwrap();
    let (tries, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let handler = async move |window: Closed<i64>| {
        tries.send((window.attempt(), "began"))?;
        tokio::time::sleep(secs(5400)).await;
        Ok(tries.send((window.attempt(), "ended"))?)
    };
    let options = Windowed::options().backoff(secs(0), secs(0));
    let sink = options.open(&dir, Window::count(1), convert::i64, handler);
    let sink = sink.await.unwrap();
    testing::send(&sink, ["1"]).await;
    for (event, then_pass) in [
        ((1, "began"), 3600),
        ((2, "began"), 5400),
        ((2, "ended"), 0),
    ] {
        assert_eq!(within("a try", seen.recv()).await, Some(event));
        tokio::time::advance(secs(then_pass)).await;
    }
}

#[tokio::test]
async fn after_a_restore_windows_share_an_id_only_if_they_share_their_messages() {
    let mut rig = Rig::new(Window::count(1)).await;
    rig.set(Mood::Poison);
    rig.send(["u1"]).await;
    rig.calls().await;
    rig.sink.stop().await;
    let backup = copy_of(&rig.dir);
    rig.set(Mood::Succeed);
    rig.restart(Window::count(1), secs(0)).await;
    let restored = Rig::with(Window::count(1), Windowed::options(), backup).await;

    rig.send(["u2"]).await;
    restored.send(["u3"]).await;
    let before = rig.calls().await;
    let after = restored.calls().await;
    assert_eq!([&before[0].values[0], &after[0].values[0]], ["u1", "u1"]);
    assert_eq!(before[0].window.id(), after[0].window.id());
    assert_eq!([&before[1].values[0], &after[1].values[0]], ["u2", "u3"]);
    assert_ne!(before[1].window.id(), after[1].window.id());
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
async fn a_stopped_sink_fails_batches_and_ends_a_drain() {
    let rig = Rig::new(Window::count(1)).await;
    rig.set(Mood::Stall);
    rig.send(["a"]).await;
    let (drained, ()) = tokio::join!(within("the drain", rig.sink.drain()), async {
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

    let gauges = eventually("the oldest window's age", async || {
        let mut gauges = std::collections::HashMap::new();
        for (key, _, _, value) in recorder.snapshotter().snapshot().into_vec() {
            if let DebugValue::Gauge(value) = value {
                gauges.insert(key.key().name().to_owned(), value.into_inner());
            }
        }
        let age = gauges.get("udsink_window_oldest_waiting_seconds");
        (age == Some(&42.0)).then_some(gauges)
    })
    .await;
    assert_eq!(gauges["udsink_windows_waiting"], 2.0);
    assert_eq!(gauges["udsink_windows_set_aside"], 1.0);
    assert!((500_000.0..700_000.0).contains(&gauges["udsink_window_disk_bytes"]));
}
