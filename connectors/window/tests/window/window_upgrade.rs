//! The stores that released versions wrote, each with the `write.rs` beside it. They must never be
//! changed.

use std::os::unix::process::ExitStatusExt;
use std::{env, path::Path, process::Command};

use tempfile::TempDir;
use udsink::convert;
use udsink::testing::request;
use udsink::window::{FakeClock, Window, Windowed};

use crate::window_rig::{Rig, at, copy_of, secs};

fn released(version: u8) -> TempDir {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/window");
    copy_of(tests.join(format!("version-{version}")))
}

fn query(dir: &TempDir, sql: &str) -> String {
    let connection = rusqlite::Connection::open(dir.path().join("windows.sqlite")).unwrap();
    connection.query_row(sql, [], |row| row.get(0)).unwrap()
}

/// Every window that had not been delivered comes, and one that had closed has the id it had then.
async fn assert_whole(version: u8, dir: TempDir) {
    let options = Windowed::options().identity(|datum| datum.header("order").map(str::to_owned));
    let rig = Rig::with(Window::time(secs(100)), options, dir).await;
    let calls = rig.calls().await;
    let found: Vec<_> = calls
        .iter()
        .map(|call| {
            format!(
                "{} {}",
                call.window.start().timestamp(),
                call.values.join(" ")
            )
        })
        .collect();
    let mut expected = vec!["600 aside", "800 closed-1 closed-2", "900 open"];
    if version == 2 {
        expected.insert(1, "700 tried-1 tried-2");
    }
    assert_eq!(found, expected);
    let store = query(&released(version), "SELECT id FROM store");
    assert_eq!(calls[0].window.id(), format!("{store}-000000000002"));
    assert_eq!(rig.counts().await, [0; 4]);

    if version == 2 {
        rig.send([request("again").header("order", "swept")]).await;
    }
    rig.send(["new"]).await;
    assert_eq!(rig.flushed().await, ["new"]);
}

/// The open window of each is only in its log.
#[tokio::test]
async fn each_released_store_opens_whole() {
    let sql = "SELECT user_version || ' ' || group_concat(state, ' ' ORDER BY id)
               FROM windows, pragma_user_version";
    for (version, states) in [
        (1, "1 swept set_aside delivered closed open"),
        (2, "2 swept set_aside closed closed open"),
    ] {
        assert_eq!(query(&released(version), sql), states);
        assert_whole(version, released(version)).await;
    }
}

#[tokio::test]
async fn an_open_window_takes_new_records_after_its_old_ones() {
    let dir = released(1);
    let clock = FakeClock::new(at(950));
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
        ["aside", "closed-1", "closed-2", "open", "x", "y"]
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
    let calls = ["pwrite64", "fsync", "ftruncate", "unlink"];
    for (version, call) in calls.into_iter().flat_map(|call| [(1, call), (2, call)]) {
        let mut kills = 0;
        loop {
            let dir = released(version);
            // The calls are matched by their start, as some machines have only `unlinkat`.
            let inject = format!("inject=/^{call}:signal=KILL:when={}", kills + 1);
            let mut strace = Command::new("strace");
            strace.args(["-f", "-o", "/dev/null", "-e", &inject]);
            strace.arg(env::current_exe().unwrap());
            strace.args(["--ignored", "--exact", NAME]);
            let run = strace.env("STORE_TO_UPGRADE", dir.path()).output().unwrap();
            assert_whole(version, dir).await;
            if run.status.success() {
                break;
            }
            assert_eq!(run.status.signal(), Some(9), "{run:?}");
            kills += 1;
        }
        println!("version {version}: {kills} kills at {call}");
        assert!(kills > 0);
    }
}
