//! A volume that is really full. `SMALL_VOLUME` names one of at most 32 MiB, which these tests fill.

use std::{env, fs::File, io, path::PathBuf};

use tokio::sync::Mutex;
use udsink::testing;
use udsink::window::{Window, Windowed};

use crate::window_rig::{Mood, Rig, eventually, secs};

static VOLUME: Mutex<()> = Mutex::const_new(());

async fn on_small_volume(window: Window) -> Rig {
    let volume = PathBuf::from(env::var_os("SMALL_VOLUME").expect("SMALL_VOLUME is set"));
    let size = rustix::fs::statvfs(&volume).unwrap();
    assert!(size.f_blocks * size.f_frsize <= 32 << 20, "it is not small");
    Rig::with(
        window,
        Windowed::options(),
        tempfile::tempdir_in(volume).unwrap(),
    )
    .await
}

/// Another program takes whatever room is left.
fn take_the_rest(rig: &Rig) {
    let path = rig.dir.path().join("other");
    let mut file = File::options()
        .create(true)
        .append(true)
        .open(path)
        .unwrap();
    let error = io::copy(&mut io::repeat(1), &mut file).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::StorageFull);
}

/// Sends ever smaller batches until not one message fits, and returns what was acknowledged.
async fn fill(rig: &Rig, size: usize) -> Vec<String> {
    let mut stored = Vec::new();
    for len in [100, 10, 1] {
        loop {
            let numbers = stored.len()..stored.len() + len;
            let batch: Vec<_> = numbers.map(|n| format!("{n:size$}")).collect();
            let outcomes = testing::send(&rig.sink, batch.clone()).await;
            if let Some(error) = outcomes[0].error() {
                assert!(error.contains("is full"), "{error}");
                break;
            }
            stored.extend(batch);
        }
    }
    stored
}

/// Lets the destination come back, and returns what it gets.
async fn recover(rig: &Rig) -> Vec<String> {
    rig.set(Mood::Succeed);
    // Only the clock moves: nobody calls the sink but to look.
    eventually("the deliveries", async || {
        rig.clock.advance(secs(300));
        (rig.counts().await[3] == 0).then_some(())
    })
    .await;
    let mut calls = rig.calls().await;
    calls.dedup_by(|call, earlier| call.window.id() == earlier.window.id());
    calls.into_iter().flat_map(|call| call.values).collect()
}

#[tokio::test]
#[ignore = "needs a small volume"]
async fn a_store_that_has_filled_its_volume_recovers_with_its_destination() {
    let _alone = VOLUME.lock().await;
    let one_window = Window::after_first(secs(100));
    for (window, size) in [
        (one_window.clone(), 10_000),
        (one_window.clone().or_count(150), 300),
        (one_window.or_count(3), 2000),
    ] {
        let mut rig = on_small_volume(window.clone()).await;
        for restarts in [false, true] {
            rig.set(Mood::Fail);
            let stored = fill(&rig, size).await;
            assert!(stored.len() * size > 1 << 20, "{} of {size}", stored.len());
            take_the_rest(&rig);
            if restarts {
                rig.restart(window.clone(), secs(0)).await;
            }
            assert!(recover(&rig).await == stored, "{window:?}, {restarts}");
        }
        rig.sink.stop().await;
    }
}

#[tokio::test]
#[ignore = "needs a small volume"]
async fn deliveries_go_on_when_another_program_fills_the_volume() {
    let _alone = VOLUME.lock().await;
    let rig = on_small_volume(Window::after_first(secs(100)).or_count(5)).await;
    rig.set(Mood::Fail);
    let values: Vec<_> = (0..2000).map(|n| format!("{n:300}")).collect();
    rig.send(values.clone()).await;
    take_the_rest(&rig);
    assert!(recover(&rig).await == values);
    rig.send(["a"]).await;
    assert_eq!(rig.flushed().await, ["a"]);
    rig.sink.stop().await;
}

#[tokio::test]
#[ignore = "needs a small volume"]
async fn a_count_that_the_volume_cannot_hold_is_closed_early() {
    let _alone = VOLUME.lock().await;
    let rig = on_small_volume(Window::count(1_000_000)).await;
    rig.set(Mood::Fail);
    let stored = fill(&rig, 5000).await;
    rig.set(Mood::Succeed);
    // The last of the smaller batches may have opened a further window.
    let left = rig.sink.status().await.unwrap();
    assert!(left.waiting >= 1 && left.messages == stored.len() as u64);
    let left = rig.sink.flush_within(secs(120)).await.unwrap();
    assert_eq!(left.messages, 0);
    rig.send(vec!["x".repeat(5000); 100]).await;
    rig.sink.stop().await;
}
