//! The store's files, changed under a running sink.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use udsink::ResponseType::Failure;
use udsink::testing::{self, request};
use udsink::window::{Error, Window};

use crate::window_rig::{Mood, Rig, secs};

const MAIN: &str = "windows.sqlite";
const LOG: &str = "windows.sqlite-wal";

type Damage = fn(&Path);

/// These leave the contents of the open file as they were.
const TO_THE_NAME: [(&str, Damage); 3] = [
    ("deleted or moved", |path| fs::remove_file(path).unwrap()),
    ("deleted or moved", |path| {
        fs::rename(path, path.with_extension("old")).unwrap()
    }),
    ("replaced", |path| {
        fs::copy(path, path.with_extension("new")).unwrap();
        fs::rename(path.with_extension("new"), path).unwrap();
    }),
];
const TO_THE_CONTENTS: [(&str, Damage); 4] = [
    ("truncated", |path| open(path).set_len(0).unwrap()),
    ("truncated", |path| {
        open(path)
            .set_len(path.metadata().unwrap().len() - 1)
            .unwrap()
    }),
    ("overwritten", |path| {
        open(path)
            .set_len(path.metadata().unwrap().len() + 1)
            .unwrap()
    }),
    ("overwritten", |path| {
        // A file's time moves in ticks of some milliseconds.
        let modified = || path.metadata().unwrap().modified().unwrap();
        let before = modified();
        while modified() == before {
            open(path).write_all_at(&[7; 100], 5000).unwrap();
        }
    }),
];

fn open(path: &Path) -> File {
    File::options().write(true).open(path).unwrap()
}

/// Asserts that neither a new message nor a redelivery is acknowledged after the damage.
async fn damaged(name: &str, how: &str, damage: Damage) -> Rig {
    let rig = Rig::new(Window::count(9)).await;
    let stored = request("a");
    rig.send([stored.clone()]).await;
    damage(&rig.dir.path().join(name));
    for message in [stored, request("b"), request("c")] {
        let outcomes = testing::send(&rig.sink, [message]).await;
        assert_eq!(outcomes.types(), [Failure], "{name} was {how}");
        let error = outcomes[0].error().unwrap();
        assert!(error.contains(&format!("{name}\" was {how}")), "{error}");
    }
    assert!(matches!(rig.sink.flush().await, Err(Error::Damaged { .. })));
    rig
}

#[tokio::test]
async fn any_change_to_either_file_fails_every_later_batch_with_its_cause() {
    for name in [MAIN, LOG] {
        for (how, damage) in TO_THE_NAME.into_iter().chain(TO_THE_CONTENTS) {
            damaged(name, how, damage).await;
        }
    }
}

#[tokio::test]
async fn a_log_that_has_only_lost_its_name_is_saved() {
    for (how, damage) in TO_THE_NAME {
        let mut rig = damaged(LOG, how, damage).await;
        rig.restart(Window::count(9), secs(0)).await;
        rig.send(["b"]).await;
        assert_eq!(rig.flushed().await, ["a", "b"]);
    }
}

#[tokio::test]
async fn a_log_that_was_cut_does_not_ruin_the_main_file() {
    let mut rig = Rig::new(Window::count(9)).await;
    rig.send(["a"]).await;
    rig.restart(Window::count(9), secs(0)).await;
    rig.send(["lost"]).await;
    open(&rig.dir.path().join(LOG)).set_len(0).unwrap();
    rig.restart(Window::count(9), secs(0)).await;
    assert_eq!(rig.flushed().await, ["a"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_cut_that_the_stores_own_write_covers_up_is_noticed() {
    use udsink::Sinker;

    for name in [MAIN, LOG] {
        let mut rig = Rig::new(Window::count(9)).await;
        rig.send(["x".repeat(200_000)]).await;
        rig.restart(Window::count(9), secs(0)).await;
        rig.send(["y".repeat(200_000)]).await;
        let file = open(&rig.dir.path().join(name));
        let before = file.metadata().unwrap();
        file.set_len(before.len() / 2).unwrap();
        file.set_len(before.len()).unwrap();
        file.set_modified(before.modified().unwrap()).unwrap();
        // Only a checkpoint writes to the main file.
        if name == MAIN {
            rig.sink.close_sink().await;
        }
        let outcomes = testing::send(&rig.sink, ["a"]).await;
        let error = outcomes[0].error().unwrap();
        assert!(error.contains(&format!("{name}\" was ")), "{error}");
    }
}

#[tokio::test]
async fn a_drain_hears_of_damage_while_the_handler_hangs() {
    let rig = Rig::new(Window::count(1)).await;
    rig.set(Mood::Stall);
    rig.send(["a"]).await;
    rig.call().await;
    let damage = async {
        rig.counts().await;
        fs::remove_dir_all(&rig.dir).unwrap();
    };
    let (drained, ()) = tokio::join!(biased; rig.sink.drain(), damage);
    assert!(matches!(drained, Err(Error::Damaged { .. })), "{drained:?}");
}

#[tokio::test]
async fn a_new_mode_or_a_further_name_is_no_damage() {
    let rig = Rig::new(Window::count(9)).await;
    rig.send(["a"]).await;
    for path in [MAIN, LOG].map(|name| rig.dir.path().join(name)) {
        fs::set_permissions(&path, PermissionsExt::from_mode(0o660)).unwrap();
        fs::hard_link(&path, format!("{}.link", path.display())).unwrap();
    }
    rig.send(["b"]).await;
    assert_eq!(rig.flushed().await, ["a", "b"]);
}
