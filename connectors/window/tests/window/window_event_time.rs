//! Windows that close on the watermark.

use std::time::Duration;

use chrono::{DateTime, Utc};
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::connector::guarded;
use udsink::testing::{self, Request, request};
use udsink::window::Cause::{Count, Idle, Late as LateCause, Time};
use udsink::window::{Late, Window, Windowed};
use udsink::{Context, Datum, convert::Bytes};

use crate::window_rig::{Mood, Rig, at, secs};

fn event(value: &str, time: i64, watermark: i64) -> Request {
    request(value).event_time(at(time)).watermark(at(watermark))
}

#[tokio::test]
async fn the_watermark_closes_periods_in_their_order() {
    let rig = Rig::new(Window::event_time(secs(10), Late::Fallback)).await;
    rig.send([event("c", 25, 0), event("a", -3, 0), event("b", 10, 0)])
        .await;
    rig.expect(&[(-10, 0, Time, "a")]).await;
    rig.send([event("d", 20, 19), event("e", 30, 5)]).await;
    rig.expect(&[]).await;
    rig.send([event("f", 31, 30)]).await;
    rig.expect(&[(10, 20, Time, "b"), (20, 30, Time, "c d")])
        .await;
}

#[tokio::test]
async fn a_batch_that_is_sent_again_is_not_late_by_its_own_watermark() {
    let options = Windowed::options().disk_cap(1 << 20);
    let window = Window::event_time(secs(10), Late::Drop);
    let rig = Rig::with(window, options, tempfile::tempdir().unwrap()).await;
    rig.set(Mood::Fail);
    rig.send([event(&"x".repeat(1 << 20), 1, 10)]).await;
    rig.call().await;

    // At the cap, a batch fails at once if the sink is stopping.
    let batch = [event("a", 35, 30), event("b", 15, 10)];
    let (stopping, stop) = Context::stoppable();
    stop.stop();
    for _ in 0..3 {
        let datums = batch.iter().cloned().map(Datum::from).collect();
        let outcomes = guarded(&rig.sink, &stopping, datums).await;
        assert_eq!(outcomes.types(), [Failure; 2]);
    }
    rig.set(Mood::Succeed);
    rig.clock.advance(secs(1));
    rig.calls().await;
    rig.send(batch).await;
    assert_eq!(rig.flushed().await, ["b", "a"]);
}

#[tokio::test]
async fn late_messages_follow_the_policy_across_a_restart() {
    for (late, answer, windows) in [
        (Late::Keep, Success, &[(0, 10, LateCause, "late later")][..]),
        (Late::Fallback, FallBack, &[]),
        (Late::Drop, Success, &[]),
    ] {
        let window = Window::event_time(secs(10), late);
        let mut rig = Rig::new(window.clone()).await;
        let stored = event("a", 1, 0);
        rig.send([stored.clone(), event("b", 10, 10)]).await;
        rig.expect(&[(0, 10, Time, "a")]).await;
        rig.restart(window, secs(0)).await;
        // A redelivery is not late, and a watermark that goes back reopens nothing.
        let batch = [
            event("late", 9, 2),
            stored,
            event("later", 2, 2),
            event("c", 10, 2),
        ];
        let outcomes = testing::send(&rig.sink, batch).await;
        assert_eq!(outcomes.types(), [answer, Success, answer, Success]);
        rig.expect(windows).await;
        assert_eq!(rig.counts().await, [1, 0, 0, 2]);
    }
}

#[tokio::test]
async fn without_a_watermark_each_period_closes_when_it_falls_idle() {
    let rig = Rig::new(Window::event_time(secs(10), Late::Drop).idle_timeout(secs(60))).await;
    let bare = |value, time| request(value).event_time(at(time));
    rig.send([bare("a", 1), bare("b", 11)]).await;
    rig.clock.advance(secs(59));
    rig.send([bare("c", 12)]).await;
    rig.expect(&[]).await;
    rig.clock.advance(secs(1));
    rig.expect(&[(0, 10, Idle, "a")]).await;
    // Only the watermark makes a message late.
    rig.send([bare("d", 2)]).await;
    rig.clock.advance(secs(60));
    rig.expect(&[(0, 10, Idle, "d"), (10, 20, Idle, "b c")])
        .await;
}

#[tokio::test]
async fn counts_and_empty_windows_work_on_event_time() {
    let rig = Rig::new(
        Window::event_time(secs(10), Late::Keep)
            .or_count(2)
            .emit_empty(),
    )
    .await;
    rig.send([event("a", 21, 5), event("b", 1, 5), event("c", 22, 5)])
        .await;
    rig.send([event("d", 45, 41)]).await;
    rig.expect(&[
        (20, 30, Count, "a c"),
        (0, 10, Time, "b"),
        (10, 20, Time, ""),
        (30, 40, Time, ""),
    ])
    .await;
}

#[tokio::test]
async fn a_missing_time_is_poison_and_extreme_ones_are_kept() {
    let rig = Rig::new(Window::event_time(secs(7777), Late::Keep)).await;
    let min = DateTime::<Utc>::MIN_UTC;
    let max = DateTime::<Utc>::MAX_UTC;
    let timeless = Datum::decode(Bytes::from_static(b"\x2a\x01x")).unwrap();
    let first = request("first").event_time(min);
    let last = request("last").event_time(max).watermark(max);
    let outcomes = testing::send(&rig.sink, [timeless.into(), first, last]).await;
    assert_eq!(outcomes.types(), [FallBack, Success, Success]);
    assert!(outcomes[0].reason().unwrap().contains("no event time"));
    rig.sink.flush().await.unwrap();
    let calls = rig.calls().await;
    assert_eq!((calls[0].window.start(), calls[1].window.end()), (min, max));
}

#[tokio::test]
async fn a_watermark_far_ahead_of_the_clock_closes_nothing() {
    let window = Window::event_time(secs(10), Late::Drop);
    let mut rig = Rig::new(window.clone()).await;
    // As from SQS, where a message's own time is its watermark. The clock is at 1,000 s.
    let wild = event("wild", 4_000_000_000, 4_000_000_000);
    rig.send([event("a", 985, 985), wild, event("b", 995, 995)])
        .await;
    rig.expect(&[(980, 990, Time, "a")]).await;
    rig.restart(window, secs(0)).await;
    rig.send([event("c", 996, 1301)]).await;
    rig.expect(&[]).await;
    rig.send([event("d", 997, 1300)]).await;
    rig.expect(&[(990, 1000, Time, "b c d")]).await;
    assert_eq!(rig.flushed().await, ["wild"]);
}

#[tokio::test]
async fn a_store_that_has_believed_a_wild_watermark_heals() {
    let window = Window::event_time(secs(10), Late::Fallback);
    let mut rig = Rig::new(window.clone().max_watermark_lead(Duration::MAX)).await;
    rig.send([event("a", 985, 4_000_000_000)]).await;
    rig.expect(&[(980, 990, Time, "a")]).await;
    let outcomes = testing::send(&rig.sink, [event("b", 995, 995)]).await;
    assert_eq!(outcomes.types(), [FallBack]);
    let reason = outcomes[0].reason().unwrap();
    assert!(reason.starts_with("the message is late"), "{reason}");

    rig.restart(window, secs(0)).await;
    rig.send([event("b", 995, 995)]).await;
    rig.send([event("c", 1000, 1000)]).await;
    rig.expect(&[(990, 1000, Time, "b")]).await;
    let outcomes = testing::send(&rig.sink, [event("d", 999, 1000)]).await;
    assert_eq!(outcomes.types(), [FallBack]);
}
