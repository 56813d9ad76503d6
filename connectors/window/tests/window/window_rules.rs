//! Windows that close by the clock and by count.

use std::time::Duration;

use udsink::window::Cause::{Count, Flush, Idle, Time};
use udsink::window::{Closed, Error, Late, Window, Windowed};
use udsink::{convert, testing};

use crate::window_rig::{Rig, secs};

#[tokio::test]
async fn aligned_windows_close_on_the_boundary_and_not_before() {
    let rig = Rig::new(Window::time(secs(60))).await;
    rig.send(["a", "b"]).await;
    rig.clock.advance(Duration::from_millis(19_999));
    rig.send(["c"]).await;
    rig.expect(&[]).await;
    rig.clock.advance(Duration::from_millis(1));
    rig.send(["d"]).await;
    rig.expect(&[(960, 1020, Time, "a b c")]).await;
    rig.clock.advance(secs(600));
    rig.expect(&[(1020, 1080, Time, "d")]).await;
}

#[tokio::test]
async fn an_offset_moves_the_boundary() {
    let rig = Rig::new(Window::time(secs(60)).offset(secs(45))).await;
    rig.send(["a"]).await;
    rig.clock.advance(secs(5));
    rig.expect(&[(945, 1005, Time, "a")]).await;
}

#[tokio::test]
async fn a_window_from_the_first_message_starts_with_it() {
    let rig = Rig::new(Window::after_first(secs(60))).await;
    rig.clock.advance(secs(7));
    rig.send(["a"]).await;
    rig.clock.advance(secs(59));
    rig.send(["b"]).await;
    rig.expect(&[]).await;
    rig.clock.advance(secs(101));
    rig.send(["c"]).await;
    rig.clock.advance(secs(60));
    rig.expect(&[(1007, 1067, Time, "a b"), (1167, 1227, Time, "c")])
        .await;
}

#[tokio::test]
async fn a_count_cuts_across_batches_and_restarts() {
    let mut rig = Rig::new(Window::count(3)).await;
    rig.send(["a", "b"]).await;
    rig.restart(Window::count(3), secs(5)).await;
    rig.send(["c", "d", "e", "f", "g"]).await;
    rig.expect(&[(1000, 1005, Count, "a b c"), (1005, 1005, Count, "d e f")])
        .await;
    rig.clock.advance(secs(1_000_000));
    assert_eq!(rig.counts().await, [1, 0, 0, 1]);
}

#[tokio::test]
async fn time_or_count_takes_whichever_comes_first() {
    let rig = Rig::new(Window::after_first(secs(60)).or_count(2)).await;
    rig.send(["a"]).await;
    rig.clock.advance(secs(30));
    rig.send(["b", "c"]).await;
    rig.clock.advance(secs(59));
    rig.expect(&[(1000, 1060, Count, "a b")]).await;
    rig.clock.advance(secs(1));
    rig.expect(&[(1030, 1090, Time, "c")]).await;
}

#[tokio::test]
async fn every_kind_of_timer_fires_with_no_traffic() {
    for (window, cause) in [
        (Window::time(secs(60)), Time),
        (Window::after_first(secs(60)), Time),
        (Window::count(9).idle_timeout(secs(60)), Idle),
        (Window::event_time(secs(60), Late::Keep), Idle),
    ] {
        let rig = Rig::new(window).await;
        rig.send(["a"]).await;
        rig.expect(&[]).await;
        rig.clock.advance(secs(60));
        assert_eq!(rig.call().await.window.cause(), cause);
    }
}

#[tokio::test]
async fn a_timer_fires_on_the_real_clock() {
    let dir = tempfile::tempdir().unwrap();
    let (ends, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let report = async move |window: Closed<i64>| Ok(ends.send(window.end())?);
    let window = Window::after_first(Duration::from_millis(50));
    let sink = Windowed::open(&dir, window, convert::i64, report)
        .await
        .unwrap();
    testing::send(&sink, ["1"]).await;
    assert!(seen.recv().await.unwrap() <= chrono::Utc::now());
}

#[tokio::test]
async fn empty_windows_are_for_periods_that_had_nothing() {
    let window = Window::time(secs(100)).or_count(2).emit_empty();
    let mut rig = Rig::new(window.clone()).await;
    rig.clock.advance(secs(100));
    assert!(rig.call().await.window.is_empty());
    rig.send(["a", "b"]).await;
    rig.expect(&[(1100, 1200, Count, "a b")]).await;
    rig.clock.advance(secs(100));
    rig.send(["c"]).await;
    rig.restart(window, secs(350)).await;
    rig.expect(&[
        (1200, 1300, Time, "c"),
        (1300, 1400, Time, ""),
        (1400, 1500, Time, ""),
    ])
    .await;
}

#[tokio::test]
async fn a_long_gap_gives_a_bounded_number_of_empty_windows() {
    let rig = Rig::new(Window::time(secs(1)).emit_empty()).await;
    rig.set(crate::window_rig::Mood::Stall);
    rig.clock.advance(secs(1_000_000));
    assert_eq!(rig.call().await.window.start().timestamp(), 1_000_000);
    assert_eq!(rig.counts().await, [0, 1000, 0, 0]);
}

#[tokio::test]
async fn a_flush_or_a_new_rule_closes_what_is_open() {
    let mut rig = Rig::new(Window::time(secs(1000))).await;
    rig.send(["a"]).await;
    rig.sink.flush().await.unwrap();
    rig.send(["b"]).await;
    rig.restart(Window::count(2), secs(0)).await;
    rig.send(["c", "d"]).await;
    rig.expect(&[
        (1000, 2000, Flush, "a"),
        (1000, 2000, Flush, "b"),
        (1000, 1000, Count, "c d"),
    ])
    .await;
}

#[tokio::test]
async fn senseless_settings_are_refused_before_anything_is_made() {
    let dir = tempfile::tempdir().unwrap();
    let state = dir.path().join("state");
    let usual = Windowed::options;
    let minute = || Window::time(secs(60));
    for (options, window, word) in [
        (usual(), Window::time(Duration::from_micros(999)), "length"),
        (usual(), Window::after_first(Duration::MAX), "length"),
        (usual(), Window::count(0), "count"),
        (usual(), Window::count(1).emit_empty(), "aligned"),
        (
            usual(),
            Window::after_first(secs(9)).offset(secs(1)),
            "aligned",
        ),
        (usual(), minute().offset(secs(60)), "offset"),
        (usual(), minute().idle_timeout(secs(0)), "idle"),
        (usual().disk_cap(512), minute(), "1 MiB"),
        (usual().timeout(secs(0)), minute(), "no_timeout"),
    ] {
        let opened = options
            .open(&state, window, convert::i64, async |_| Ok(()))
            .await;
        assert!(
            matches!(opened, Err(Error::Setting { mistake, .. }) if mistake.contains(word)),
            "{opened:?}"
        );
    }
    assert!(!state.exists());
}

#[tokio::test]
async fn a_message_that_is_retried_holds_back_its_key() {
    use udsink::ResponseType::{Failure, Success};
    let dir = tempfile::tempdir().unwrap();
    let options = Windowed::options().on_poison(udsink::OnPoison::Retry);
    let sink = options.open(&dir, Window::count(9), udsink::convert::i64, async |_| {
        Ok(())
    });
    let batch = [("x", "a"), ("1", "a"), ("2", "b")];
    let batch = batch.map(|(value, key)| udsink::testing::request(value).keys([key]));
    let outcomes = udsink::testing::send(&sink.await.unwrap(), batch).await;
    assert_eq!(outcomes.types(), [Failure, Failure, Success]);
}
