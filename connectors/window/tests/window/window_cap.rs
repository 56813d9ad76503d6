//! The disk cap.

use std::{pin::pin, sync::Arc};

use futures_util::FutureExt;
use udsink::testing::request;
use udsink::window::{Cause, Late, Window, Windowed};
use udsink::{Server, ServerExtras};
use udsink_proto::engine::Connection;
use udsink_proto::sink::v1::{Status, sink_request::Request};

use crate::window_rig::{Mood, Rig, eventually, secs};

const CAP: u64 = 1 << 20;

async fn capped(window: Window) -> Rig {
    let options = Windowed::options().disk_cap(CAP);
    Rig::with(window, options, tempfile::tempdir().unwrap()).await
}

fn large() -> [String; 1] {
    ["x".repeat(CAP as usize)]
}

#[tokio::test]
async fn at_the_cap_a_batch_waits_until_a_window_is_delivered() {
    let rig = capped(Window::count(1)).await;
    rig.set(Mood::Fail);
    rig.send(large()).await;
    rig.call().await;
    rig.set(Mood::Succeed);
    let mut held = pin!(rig.send(["a"]));
    for _ in 0..5 {
        assert!(held.as_mut().now_or_never().is_none());
        tokio::select! {
            () = &mut held => panic!("a batch got past the cap"),
            counts = rig.counts() => assert_eq!(counts, [0, 1, 0, 1]),
        }
    }
    rig.clock.advance(secs(100));
    held.await;
    assert_eq!(rig.flushed().await, [large()[0].as_str(), "a"]);
}

#[tokio::test]
async fn a_store_that_is_full_of_windows_set_aside_tries_them_again_and_recovers() {
    let rig = capped(Window::count(1)).await;
    rig.set(Mood::Poison);
    rig.send(large()).await;
    rig.calls().await;
    let outage = async {
        for (mood, attempt) in [(Mood::Poison, 2), (Mood::Succeed, 3)] {
            let is_queued = async || (rig.counts().await == [0, 1, 0, 1]).then_some(());
            rig.assert_stays_quiet().await;
            eventually("the window to be queued", is_queued).await;
            rig.set(mood);
            rig.clock.advance(secs(299));
            rig.assert_stays_quiet().await;
            rig.clock.advance(secs(1));
            assert_eq!(rig.call().await.window.attempt(), attempt);
        }
    };
    tokio::join!(rig.send(["held"]), outage);
    assert_eq!(rig.flushed().await, ["held"]);
}

#[tokio::test]
async fn a_window_that_cannot_fit_is_closed_early() {
    let day = secs(86_400);
    for window in [
        Window::count(100),
        Window::time(day),
        Window::after_first(day),
    ] {
        let rig = capped(window).await;
        rig.send(large()).await;
        rig.send(["a"]).await;
        assert_eq!(rig.call().await.window.cause(), Cause::Flush);
        assert_eq!(rig.counts().await, [1, 0, 0, 1]);
    }
}

#[tokio::test]
async fn the_earliest_event_time_window_gives_way() {
    let rig = capped(Window::event_time(secs(10), Late::Keep)).await;
    let at =
        |seconds, value: String| request(value).event_time(std::time::UNIX_EPOCH + secs(seconds));
    let [large] = large();
    rig.send([at(25, "later".into()), at(5, large.clone())])
        .await;
    rig.send([at(26, "held".into())]).await;
    let calls = rig.calls().await;
    assert_eq!((calls.len(), calls[0].window.cause()), (1, Cause::Flush));
    assert_eq!(calls[0].values, [large]);
}

#[tokio::test]
async fn old_keys_give_way_so_the_file_stays_near_the_cap() {
    let rig = capped(Window::count(1000)).await;
    for _ in 0..30 {
        rig.send(["x"; 1000]).await;
        assert_eq!(rig.calls().await.len(), 1);
        assert!(rig.sink.status().await.unwrap().disk_bytes < CAP + 200_000);
    }
}

#[tokio::test]
async fn a_held_batch_fails_when_the_server_stops() {
    let rig = capped(Window::count(1)).await;
    rig.set(Mood::Poison);
    rig.send(large()).await;
    rig.calls().await;

    let socket = rig.dir.path().join("sock");
    let (stop, stopped) = tokio::sync::oneshot::channel();
    let stop = std::sync::Mutex::new(Some(stop));
    let sink = Arc::clone(&rig.sink);
    // The router's test runs inside the batch, so the stop cannot come before it.
    let stop = move |_: &_| {
        stop.lock()
            .unwrap()
            .take()
            .is_some_and(|stop| stop.send(()).is_ok())
    };
    let router = udsink::Router::new(udsink::Unmatched::Fallback).route_if(stop, sink);
    let server = Server::new(router).with_socket_file(&socket);
    let server = server.with_server_info_file(rig.dir.path().join("info"));
    let engine = async {
        let connection = loop {
            match Connection::open(&socket).await {
                Ok(connection) => break connection,
                Err(_) => tokio::task::yield_now().await,
            }
        };
        let batch = vec![Request {
            id: "1".into(),
            ..Request::default()
        }];
        connection
            .stream()
            .await
            .unwrap()
            .exchange(batch)
            .await
            .unwrap()
            .remove(0)
    };
    let (served, result) = tokio::join!(server.start_with_shutdown(stopped), engine);
    assert!(served.unwrap_err().to_string().contains("undelivered"));
    assert_eq!(result.status(), Status::Failure);
    assert!(result.err_msg.contains("disk cap"), "{result:?}");
    assert_eq!(rig.counts().await, [0, 0, 1, 1]);
}
