//! What a client hears.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::advance;
use udsink::ResponseType::{FallBack, Success};
use udsink::{Datum, testing};

use crate::browser::{Browser, Heard, builder, listen, message, stop_time};
use crate::scratch::store;

#[tokio::test]
async fn an_eager_sink_acknowledges_with_nobody_listening() {
    let sink = listen(builder()).await;
    store(&sink, ["before"]).await;
    let mut browser = Browser::subscribe(&sink, "").await;
    assert!(browser.head.contains("content-type: text/event-stream"));
    store(&sink, ["after"]).await;
    drop(sink);
    assert_eq!(
        [browser.next().await, browser.next().await],
        [message("after"), None]
    );
}

#[tokio::test]
async fn a_payload_cannot_forge_an_event() {
    let sink = listen(builder()).await;
    let mut browser = Browser::subscribe(&sink, "").await;
    let long = "long\n".repeat(20_000);
    let cases = [
        (
            "a\n\nevent: missed\ndata: 9\n\n",
            "a\n\nevent: missed\ndata: 9\n\n",
        ),
        ("a\r\rid: 9\r\n: b", "a\n\nid: 9\n: b"),
        (&long, &long),
        (" é", " é"),
        ("", ""),
    ];
    store(&sink, cases.map(|case| case.0)).await;
    for (_, heard) in cases {
        assert_eq!(browser.next().await, message(heard));
    }
}

#[tokio::test]
async fn what_cannot_be_an_event_is_poison() {
    let sink = listen(builder()).await;
    let outcomes = testing::send(&sink, [vec![0xff], vec![b'x'; 16 << 20], vec![b'x']]).await;
    assert_eq!(outcomes.types(), [FallBack, FallBack, Success]);
}

#[tokio::test]
async fn a_client_resumes_after_its_last_event_or_before_its_first() {
    let sink = listen(builder()).await;
    let mut browser = Browser::subscribe(&sink, "").await;
    let start = browser.last_id.clone();
    store(&sink, ["a", "b"]).await;
    browser.next().await;
    let mut resumed = Browser::resume(&sink, &browser.last_id).await;
    store(&sink, ["c"]).await;
    assert_eq!(
        [resumed.next().await, resumed.next().await],
        [message("b"), message("c")]
    );
    assert_eq!(
        Browser::resume(&sink, &start).await.next().await,
        message("a")
    );
    for id in ["7", "a-b", &format!("{start}4")] {
        assert_eq!(Browser::resume(&sink, id).await.status, 400, "{id}");
    }
}

#[tokio::test]
async fn a_client_is_told_once_how_many_events_left_the_buffer() {
    let sink = listen(builder().buffer(0)).await;
    let start = Browser::subscribe(&sink, "").await.last_id;
    store(&sink, ["a", "b", "c"]).await;
    store(&sink, ["d", "e"]).await;
    let mut late = Browser::resume(&sink, &start).await;
    assert_eq!(late.next().await, Some(Heard::Missed("3".into())));
    assert_eq!(
        Browser::resume(&sink, &late.last_id).await.next().await,
        message("d")
    );
    assert_eq!(
        [late.next().await, late.next().await],
        [message("d"), message("e")]
    );

    let restarted = listen(builder()).await;
    store(&restarted, ["new"]).await;
    let mut resumed = Browser::resume(&restarted, &late.last_id).await;
    assert_eq!(resumed.next().await, Some(Heard::Missed("null".into())));
    assert_eq!(resumed.next().await, message("new"));
}

#[tokio::test]
async fn a_client_that_stops_reading_slows_nobody_and_is_not_queued_for() {
    let (gone, mut counts) = mpsc::unbounded_channel();
    let hook =
        move |client: &udsink::sinks::SseClient| _ = gone.send((client.sent(), client.missed()));
    let builder = builder().buffer(1 << 20).stall_timeout(Duration::MAX);
    let sink = listen(builder.on_disconnect(hook)).await;
    let mut stalled = Browser::subscribe(&sink, "").await;
    let mut keen = Browser::subscribe(&sink, "").await;
    // 40 MB, of which the kernel's buffers take a few.
    let value = |n| format!("{n} {}", "x".repeat(20_000));
    for n in 0..2000 {
        store(&sink, [value(n)]).await;
        assert!(keen.next().await == message(value(n)));
    }
    let (mut next, mut missed) = (0, 0);
    while next < 2000 {
        match stalled.next().await {
            Some(Heard::Missed(count)) => {
                let count: u64 = count.parse().unwrap();
                (next, missed) = (next + count, missed + count);
            }
            heard => {
                assert!(heard == message(value(next)));
                next += 1;
            }
        }
    }
    assert!(missed > 1000, "{missed}");
    drop(stalled);
    assert_eq!(counts.recv().await, Some((2000 - missed, missed)));
}

#[tokio::test]
async fn sampling_gives_the_latest_wanted_event_of_each_interval() {
    let _time = stop_time();
    for (query, milliseconds) in [("?sample=2", 2000), ("?sampleMSec=50", 50)] {
        let (looked, mut looks) = mpsc::unbounded_channel();
        let builder = builder().on_connect(move |_| {
            let looked = looked.clone();
            Ok(move |datum: &Datum| looked.send(()).is_ok() && datum.value() != b"unwanted")
        });
        let sink = listen(builder).await;
        let mut browser = Browser::subscribe(&sink, query).await;
        let mut after = async |milliseconds, value: &str| {
            advance(Duration::from_millis(milliseconds)).await;
            store(&sink, [value]).await;
            looks.recv().await;
        };
        after(0, "a").await;
        after(milliseconds - 10, "b").await;
        after(0, "unwanted").await;
        after(12, "c").await;
        assert_eq!(browser.next().await, message("b"));
        after(milliseconds, "unwanted").await;
        assert_eq!(browser.next().await, message("c"));
        // An interval with no event gives none, and the end of the stream ends the last interval.
        after(milliseconds, "d").await;
        drop(sink);
        assert_eq!(
            [browser.next().await, browser.next().await],
            [message("d"), None]
        );
    }
}

#[tokio::test]
async fn a_heartbeat_follows_silence() {
    let _time = stop_time();
    for (query, silence) in [("?heartbeatSec=2", 2000), ("", 15_000)] {
        let sink = listen(builder()).await;
        let mut browser = Browser::subscribe(&sink, query).await;
        for _ in 0..2 {
            advance(Duration::from_millis(silence - 10)).await;
            store(&sink, ["in time"]).await;
            assert_eq!(browser.hear().await, message("in time"));
        }
        for _ in 0..2 {
            advance(Duration::from_millis(silence + 10)).await;
            assert_eq!(
                browser.hear().await,
                Some(Heard::Comment("heartbeat".into()))
            );
        }
    }
}
