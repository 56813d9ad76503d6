//! Stopping, retiring a replica, and handing the directory to the next pod.

use std::{pin::pin, time::Duration};

use tempfile::TempDir;
use udsink::window::Cause::Flush;
use udsink::window::{Error, Options, Window, Windowed};
use udsink::{Server, ServerExtras, Sinker, convert};

use crate::window_rig::{Mood, Rig, copy_of, eventually, names, secs, within};

#[tokio::test]
async fn a_second_sink_waits_for_the_directory_but_not_for_ever() {
    let old = Rig::new(Window::count(9)).await;
    old.send(["a"]).await;
    let open = |options: Options| {
        options.open(&old.dir, Window::count(9), convert::utf8, async |_| Ok(()))
    };
    let mut patient = pin!(open(Windowed::options()));
    let impatient = within(
        "the refusal",
        open(Windowed::options().wait_for_lock(secs(1))),
    );
    tokio::select! {
        opened = &mut patient => panic!("{opened:?}"),
        refused = impatient => assert!(matches!(refused, Err(Error::InUse { .. }))),
    }
    old.send(["b"]).await;
    old.sink.stop().await;
    assert_eq!(patient.await.unwrap().status().await.unwrap().messages, 2);
}

#[tokio::test]
async fn the_stop_delivers_unless_told_not_to_and_leaves_the_sink_usable() {
    for (options, windows) in [
        (Windowed::options().no_flush_on_stop(), &[][..]),
        (Windowed::options(), &[(1000, 1000, Flush, "a")]),
    ] {
        let rig = Rig::with(Window::count(9), options, tempfile::tempdir().unwrap()).await;
        rig.send(["a"]).await;
        rig.sink.close_sink().await;
        assert_eq!(rig.is_quiet().await, windows.is_empty());
        rig.sink.close_sink().await;
        rig.expect(windows).await;
        rig.send(["b"]).await;
        assert_eq!(rig.flushed().await.last().unwrap(), "b");
    }
}

#[tokio::test]
async fn a_stop_gives_up_on_a_hanging_handler_and_the_next_start_waits_out_no_backoff() {
    let options = Windowed::options().flush_on_stop(Duration::from_millis(50));
    let mut rig = Rig::with(Window::count(1), options, tempfile::tempdir().unwrap()).await;
    rig.set(Mood::Stall);
    rig.send(["a"]).await;
    rig.call().await;
    within("the stop", rig.sink.close_sink()).await;
    rig.set(Mood::Succeed);
    // The clock stands still, so a backoff would never end.
    rig.restart(Window::count(1), secs(0)).await;
    assert_eq!(rig.flushed().await, ["a"]);
}

/// Serves the rig's sink inside a wrapper, stops at once, and returns the server's error.
async fn error_of_a_stop(rig: &Rig) -> Option<String> {
    let (stop, stopped) = tokio::sync::oneshot::channel();
    stop.send(()).unwrap();
    let server = Server::new(udsink::FanOut::new(rig.sink.clone()))
        .with_stop_deadline(secs(3))
        .with_socket_file(rig.dir.path().join("sock"))
        .with_server_info_file(rig.dir.path().join("info"));
    let served = within("the stop", server.start_with_shutdown(stopped)).await;
    served.err().map(|error| error.to_string())
}

#[tokio::test]
async fn a_stop_that_leaves_messages_undelivered_is_an_error_unless_that_was_chosen() {
    let brief = Windowed::options().flush_on_stop(Duration::from_millis(50));
    for (options, mood, error) in [
        (Windowed::options(), Mood::Succeed, None),
        (Windowed::options().no_flush_on_stop(), Mood::Fail, None),
        (
            brief.clone(),
            Mood::Fail,
            Some("2 acknowledged messages are undelivered"),
        ),
        (
            brief,
            Mood::Stall,
            Some("windows that wait: 1, set aside: 0"),
        ),
        (
            Windowed::options(),
            Mood::Poison,
            Some("windows that wait: 0, set aside: 1"),
        ),
        (
            Windowed::options(),
            Mood::Stall,
            Some("stop deadline cut the delivery"),
        ),
    ] {
        let rig = Rig::with(Window::count(9), options, tempfile::tempdir().unwrap()).await;
        rig.set(mood);
        rig.send(["a", "b"]).await;
        match (error_of_a_stop(&rig).await, error) {
            (None, None) => {}
            (Some(said), Some(error))
                if said.contains(error) && said.contains("Keep the store") => {}
            (said, _) => panic!("{mood:?}: {said:?}"),
        }
    }
}

#[tokio::test]
async fn a_bounded_flush_says_what_is_left_and_waits_out_no_backoff() {
    let rig = Rig::new(Window::count(2)).await;
    rig.set(Mood::Poison);
    rig.send(["a", "b"]).await;
    rig.calls().await;
    rig.set(Mood::Fail);
    rig.send(["c"]).await;
    let flush = rig.sink.flush_within(Duration::from_millis(50));
    let left = flush.await.unwrap();
    assert_eq!(
        [left.open, left.waiting, left.set_aside, left.messages],
        [0, 1, 1, 3]
    );
    rig.call().await;

    // The clock stands still, so the backoff never ends.
    rig.set(Mood::Succeed);
    let left = rig.sink.flush_within(secs(120)).await.unwrap();
    assert_eq!([left.waiting, left.set_aside, left.messages], [0, 1, 2]);
}

/// What a sink delivers from a copy of the store's main file.
async fn in_a_copy(dir: &TempDir) -> Vec<String> {
    assert_eq!(names(dir), ["windows.sqlite"]);
    let rig = Rig::with(Window::count(9), Windowed::options(), copy_of(dir)).await;
    rig.flushed().await
}

#[tokio::test]
async fn every_way_of_stopping_leaves_one_file_that_has_everything() {
    let options = Windowed::options().no_flush_on_stop();
    let mut rig = Rig::with(Window::count(9), options, tempfile::tempdir().unwrap()).await;
    rig.send(["a"]).await;
    rig.sink.close_sink().await;
    assert_eq!(rig.counts().await, [1, 0, 0, 1]);
    assert_eq!(in_a_copy(&rig.dir).await, ["a"]);

    rig.send(["b"]).await;
    assert_eq!(names(&rig.dir), ["windows.sqlite", "windows.sqlite-wal"]);
    rig.sink.stop().await;
    rig.sink.close_sink().await;
    assert_eq!(in_a_copy(&rig.dir).await, ["a", "b"]);

    rig.restart(Window::count(9), secs(0)).await;
    rig.send(["c"]).await;
    drop(rig.sink);
    eventually("the log to go", async || {
        (names(&rig.dir).len() == 1).then_some(())
    })
    .await;
    // The file is finished once its lock is free.
    let next = Rig::with(Window::count(9), Windowed::options(), rig.dir).await;
    next.sink.stop().await;
    assert_eq!(in_a_copy(&next.dir).await, ["a", "b", "c"]);
}

#[tokio::test]
async fn a_sink_that_is_closed_keeps_its_directory() {
    let rig = Rig::new(Window::count(9)).await;
    for value in ["a", "b"] {
        rig.sink.close_sink().await;
        let options = Windowed::options().wait_for_lock(Duration::ZERO);
        let second = options.open(&rig.dir, Window::count(9), convert::utf8, async |_| Ok(()));
        assert!(matches!(
            within("the refusal", second).await,
            Err(Error::InUse { .. })
        ));
        rig.send([value]).await;
    }
    assert_eq!(rig.flushed().await, ["a", "b"]);
}
