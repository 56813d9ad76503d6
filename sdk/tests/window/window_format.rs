//! The stored format, and which files are refused.

use std::{collections::BTreeMap, fs, path::Path};

use rusqlite::{Connection, config::DbConfig};
use udsink::convert;
use udsink::testing::request;
use udsink::window::Cause::{Count, Time};
use udsink::window::{Error, Window, Windowed};

use crate::window_rig::{Rig, at, secs};

/// What a released sink has left on users' disks. It must never be changed.
const VERSION_1: &str = include_str!("version-1.sql");

fn connect(dir: impl AsRef<Path>) -> Connection {
    Connection::open(dir.as_ref().join("windows.sqlite")).unwrap()
}

async fn open(dir: impl AsRef<Path>) -> Result<Windowed, Error> {
    Windowed::open(dir, Window::count(9), convert::utf8, async |_| Ok(())).await
}

fn files(dir: impl AsRef<Path>) -> BTreeMap<std::path::PathBuf, Vec<u8>> {
    let paths = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect()
}

#[tokio::test]
async fn a_version_1_store_goes_on_where_it_stopped() {
    let dir = tempfile::tempdir().unwrap();
    connect(&dir).execute_batch(VERSION_1).unwrap();
    let window = Window::time(secs(100)).or_count(3).emit_empty();
    let rig = Rig::with(window, Windowed::options(), dir).await;

    let waiting = rig.call().await;
    assert_eq!(waiting.window.id(), "0123456789abcdef-000000000008");
    assert_eq!(
        (waiting.window.attempt(), waiting.window.cause()),
        (3, Count)
    );
    assert_eq!(waiting.values, ["c", "d", "e"]);
    // The period to 900 s was cut by its count, so it gets no empty window.
    rig.expect(&[(900, 1000, Time, "f")]).await;

    let old = |value: &str| request(value).id(value).event_time(at(7));
    rig.send(["z", "a", "b", "c", "f", "new"].map(old)).await;
    assert_eq!(rig.counts().await, [1, 0, 1, 2]);
    rig.sink.retry_set_aside().await.unwrap();
    rig.clock.advance(secs(100));
    rig.expect(&[(700, 800, Time, "b"), (1000, 1100, Time, "new")])
        .await;
}

#[tokio::test]
async fn a_new_store_has_exactly_the_schema_of_its_version() {
    let schema = |connection: Connection| -> String {
        let sql =
            "SELECT application_id || ' ' || user_version || group_concat(sql, ';' ORDER BY name)
                   FROM sqlite_schema, pragma_application_id, pragma_user_version";
        let text: String = connection.query_row(sql, [], |row| row.get(0)).unwrap();
        text.split_whitespace().collect()
    };
    let (dir, frozen) = (
        tempfile::tempdir().unwrap(),
        Connection::open_in_memory().unwrap(),
    );
    frozen.execute_batch(VERSION_1).unwrap();
    let nested = dir.path().join("not/yet/there");
    open(&nested).await.unwrap().stop().await;
    assert_eq!(schema(connect(nested)), schema(frozen));
}

#[tokio::test]
async fn a_newer_store_is_refused_untouched() {
    for (journal, leaves_log) in [("DELETE", false), ("WAL", false), ("WAL", true)] {
        let dir = tempfile::tempdir().unwrap();
        let newer = connect(&dir);
        newer
            .set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, leaves_log)
            .unwrap();
        let sql = format!("PRAGMA journal_mode = {journal}; {VERSION_1} PRAGMA user_version = 2");
        newer.execute_batch(&sql).unwrap();
        drop(newer);
        let before = files(&dir);
        let error = open(&dir).await.unwrap_err();
        assert!(matches!(error, Error::Newer { version: 2, .. }), "{error}");
        assert!(files(&dir) == before, "{journal}, {leaves_log}");
    }
}

#[tokio::test]
async fn other_files_are_refused_untouched() {
    let (database, text) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    connect(&database)
        .execute_batch("CREATE TABLE orders (id)")
        .unwrap();
    fs::write(
        text.path().join("windows.sqlite"),
        "not a database\n".repeat(99),
    )
    .unwrap();
    for dir in [&database, &text] {
        let before = files(dir);
        assert!(matches!(open(dir).await, Err(Error::Foreign { .. })));
        assert!(files(dir) == before);
    }
    let error = open(text.path().join("windows.sqlite")).await.unwrap_err();
    assert!(matches!(error, Error::Store { .. }), "{error}");
}

#[tokio::test]
async fn a_directory_has_one_sink_at_a_time() {
    let dir = tempfile::tempdir().unwrap();
    // The second round finds a store that it need not write to.
    for _ in 0..2 {
        let first = open(&dir).await.unwrap();
        assert!(matches!(open(&dir).await, Err(Error::InUse { .. })));
        first.stop().await;
    }
    drop(open(&dir).await.unwrap());
    // A drop frees the directory soon, and each refusal takes half a second.
    for _ in 0..200 {
        if open(&dir).await.is_ok() {
            return;
        }
    }
    panic!("a dropped sink keeps its directory");
}
