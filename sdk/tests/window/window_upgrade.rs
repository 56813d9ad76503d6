//! A store that release 0.1.0 wrote, with the program `version-1/write.rs`. It must never be changed.

use std::os::unix::process::ExitStatusExt;
use std::{env, fs, path::Path, process::Command};

use tempfile::TempDir;
use udsink::convert;
use udsink::testing::request;
use udsink::window::Cause::Time;
use udsink::window::{FakeClock, Window, Windowed};

use crate::window_rig::{Rig, at, secs};

fn version_1() -> TempDir {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/window/version-1");
    let dir = tempfile::tempdir().unwrap();
    for name in ["windows.sqlite", "windows.sqlite-wal"] {
        fs::copy(source.join(name), dir.path().join(name)).unwrap();
    }
    dir
}

/// It has a window in each state. The open one and the latest delivery are only in its log.
async fn assert_whole(dir: TempDir) {
    let rig = Rig::with(Window::time(secs(100)), Windowed::options(), dir).await;
    rig.expect(&[
        (800, 900, Time, "closed-1 closed-2"),
        (900, 1000, Time, "open"),
    ])
    .await;
    assert_eq!(rig.counts().await, [0, 0, 1, 1]);

    let old = |value: &str| request(value).id(value).event_time(at(7));
    let values = [
        "swept", "aside", "0", "5000", "closed-2", "open", "new", "new",
    ];
    rig.send(values.map(old)).await;
    rig.sink.retry_set_aside().await.unwrap();
    rig.clock.advance(secs(100));
    rig.expect(&[(600, 700, Time, "aside"), (1000, 1100, Time, "new")])
        .await;
}

#[tokio::test]
async fn the_released_store_opens_whole() {
    let dir = version_1();
    let sql = "SELECT user_version || ' ' || group_concat(state, ' ' ORDER BY id)
               FROM windows, pragma_user_version";
    let connection = rusqlite::Connection::open(dir.path().join("windows.sqlite")).unwrap();
    let states: String = connection.query_row(sql, [], |row| row.get(0)).unwrap();
    assert_eq!(states, "1 swept set_aside delivered closed open");
    assert_whole(version_1()).await;
}

#[tokio::test]
async fn an_open_window_takes_new_records_after_its_old_ones() {
    let (dir, clock) = (version_1(), FakeClock::new(at(950)));
    let options = Windowed::options().clock(clock);
    let sink = options.open(&dir, Window::time(secs(100)), convert::utf8, |_| {
        std::future::pending()
    });
    let sink = sink.await.unwrap();
    udsink::testing::send(&sink, ["x", "y"]).await;
    sink.stop().await;
    let rig = Rig::with(Window::time(secs(100)), Windowed::options(), dir).await;
    assert_eq!(
        rig.flushed().await,
        ["closed-1", "closed-2", "open", "x", "y"]
    );
}

/// Runs itself under strace, which kills it at the first write, then at the second, and so on,
/// until it has opened and stopped the store.
#[tokio::test]
#[ignore = "needs strace"]
async fn a_sigkill_at_any_write_of_the_upgrade_spoils_nothing() {
    const NAME: &str = "window_upgrade::a_sigkill_at_any_write_of_the_upgrade_spoils_nothing";
    if let Some(dir) = env::var_os("STORE_TO_UPGRADE") {
        let options = Windowed::options().clock(FakeClock::new(at(900)));
        let sink = options.open(dir, Window::time(secs(100)), convert::utf8, |_| {
            std::future::pending()
        });
        return sink.await.unwrap().stop().await;
    }
    for call in ["pwrite64", "fsync", "ftruncate", "unlink"] {
        let mut kills = 0;
        loop {
            let dir = version_1();
            // The calls are matched by their start, as some machines have only `unlinkat`.
            let inject = format!("inject=/^{call}:signal=KILL:when={}", kills + 1);
            let mut strace = Command::new("strace");
            strace.args(["-f", "-o", "/dev/null", "-e", &inject]);
            strace.arg(env::current_exe().unwrap());
            strace.args(["--ignored", "--exact", NAME]);
            let run = strace.env("STORE_TO_UPGRADE", dir.path()).output().unwrap();
            assert_whole(dir).await;
            if run.status.success() {
                break;
            }
            assert_eq!(run.status.signal(), Some(9), "{run:?}");
            kills += 1;
        }
        println!("{kills} kills at {call}");
        assert!(kills > 0);
    }
}
