//! Stopping, retiring a replica, and handing the directory to the next pod.

use std::{pin::pin, time::Duration};

use udsink::window::Cause::Flush;
use udsink::window::{Error, Window, Windowed};
use udsink::{Sinker, convert};

use crate::window_rig::{Mood, Rig, secs};

#[tokio::test]
async fn a_second_sink_waits_for_the_directory_but_not_for_ever() {
    let old = Rig::new(Window::count(9)).await;
    old.send(["a"]).await;
    let open = |limit| {
        let options = Windowed::options().wait_for_lock(limit);
        options.open(&old.dir, Window::count(9), convert::utf8, async |_| Ok(()))
    };
    let mut patient = pin!(open(secs(120)));
    tokio::select! {
        opened = &mut patient => panic!("{opened:?}"),
        refused = open(secs(1)) => assert!(matches!(refused, Err(Error::InUse { .. }))),
    }
    old.send(["b"]).await;
    old.sink.stop().await;
    assert_eq!(patient.await.unwrap().status().await.unwrap().messages, 2);
}

#[tokio::test]
async fn the_stop_flushes_only_if_asked_and_leaves_the_sink_usable() {
    let asked = Windowed::options().flush_on_stop(secs(120));
    for (options, windows) in [
        (Windowed::options(), &[][..]),
        (asked, &[(1000, 1000, Flush, "a")]),
    ] {
        let rig = Rig::with(Window::count(9), options, tempfile::tempdir().unwrap()).await;
        rig.send(["a"]).await;
        rig.sink.close_sink().await;
        assert_eq!(rig.is_quiet().await, windows.is_empty());
        rig.sink.close_sink().await;
        rig.expect(windows).await;
        rig.send(["b"]).await;
        rig.sink.flush().await.unwrap();
        assert_eq!(rig.call().await.values.last().unwrap(), "b");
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
