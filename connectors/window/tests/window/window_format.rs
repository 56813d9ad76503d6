//! The stored format, and which files are refused.

use std::{collections::BTreeMap, fs, path::Path};

use rusqlite::{Connection, config::DbConfig};
use udsink::window::Cause::{Count, Time};
use udsink::window::{Error, Window, Windowed};
use udsink::{Datum, convert};

use crate::window_rig::{Rig, eventually, secs};

/// What a released sink has left on users' disks. It must never be changed.
const VERSION_1: &str = include_str!("version-1.sql");

fn connect(dir: impl AsRef<Path>) -> Connection {
    Connection::open(dir.as_ref().join("windows.sqlite")).unwrap()
}

async fn open(dir: impl AsRef<Path>) -> Result<Windowed, Error> {
    let options = Windowed::options().wait_for_lock(secs(0));
    options
        .open(dir, Window::count(9), convert::utf8, async |_| Ok(()))
        .await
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

    let set_aside = rig.call().await;
    assert_eq!(set_aside.window.id(), "0123456789abcdef-000000000007");
    assert_eq!(set_aside.values, ["b"]);
    let waiting = rig.call().await;
    assert_eq!(waiting.window.id(), "0123456789abcdef-000000000008");
    assert_eq!(
        (waiting.window.attempt(), waiting.window.cause()),
        (3, Count)
    );
    assert_eq!(waiting.values, ["c", "d", "e"]);
    // The period to 900 s was cut by its count, so it gets no empty window.
    rig.expect(&[(900, 1000, Time, "f")]).await;
    assert_eq!(rig.counts().await, [0; 4]);
}

#[tokio::test]
async fn a_new_store_and_an_upgraded_one_have_the_same_schema() {
    let schema = async |dir: &Path| -> String {
        open(dir).await.unwrap().stop().await;
        let sql =
            "SELECT user_version || ' ' || application_id || group_concat(sql, ';' ORDER BY name)
                   FROM sqlite_schema, pragma_application_id, pragma_user_version";
        let text: String = connect(dir).query_row(sql, [], |row| row.get(0)).unwrap();
        text.split_whitespace().collect()
    };
    let new = tempfile::tempdir().unwrap();
    let old = tempfile::tempdir().unwrap();
    connect(&old).execute_batch(VERSION_1).unwrap();
    let new = schema(&new.path().join("not/yet/there")).await;
    assert!(new.starts_with("31969517399CREATE"), "{new}");
    assert_eq!(new, schema(old.path()).await);
}

/// A later release must find these bytes to mean the same.
#[tokio::test]
async fn the_current_version_has_these_records_and_keys() {
    let options = Windowed::options().identity(|datum| (datum.value() == b"b").then_some("abc"));
    let rig = Rig::with(Window::count(9), options, tempfile::tempdir().unwrap()).await;
    let encoded: [&[u8]; 2] = [
        b"\x12\x01a\x1a\x02\x08\x07\x2a\x01a",
        b"\x12\x01b\x1a\x02\x08\x07\x2a\x01b",
    ];
    rig.send(encoded.map(|bytes| Datum::decode(bytes.into()).unwrap()))
        .await;
    rig.sink.stop().await;
    let text = |sql| -> String {
        connect(&rig.dir)
            .query_row(sql, [], |row| row.get(0))
            .unwrap()
    };
    assert_eq!(
        text("SELECT hex(requests) || ' ' || hex(splits) FROM messages"),
        "1201611A0208072A01611201621A0208072A0162 0A000000"
    );
    // The key of `b` has SHA-256's published digest of "abc". That of `a` shares six bytes of time
    // with it, and ends with its id and the start of its identity.
    assert_eq!(
        text("SELECT event_ms || ' ' || hex(key) || ' ' || hex(later_keys) FROM seen"),
        "0 616263BA7816BF8F01CFEA414140DE5DAE2223 06131B58612DC4D6CF8FB88CDF3AA0C7B6243D3744"
    );
}

#[tokio::test]
async fn a_newer_store_is_refused_untouched() {
    for (journal, leaves_log) in [("DELETE", false), ("WAL", false), ("WAL", true)] {
        let dir = tempfile::tempdir().unwrap();
        let newer = connect(&dir);
        newer
            .set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, leaves_log)
            .unwrap();
        let sql = format!("PRAGMA journal_mode = {journal}; {VERSION_1} PRAGMA user_version = 4");
        newer.execute_batch(&sql).unwrap();
        drop(newer);
        let before = files(&dir);
        let error = open(&dir).await.unwrap_err();
        assert!(matches!(error, Error::Newer { version: 4, .. }), "{error}");
        assert!(files(&dir) == before, "{journal}, {leaves_log}");
    }
}

#[tokio::test]
async fn other_files_are_refused_untouched() {
    let database = tempfile::tempdir().unwrap();
    let text = tempfile::tempdir().unwrap();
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
    eventually("a dropped sink to free its directory", async || {
        open(&dir).await.ok()
    })
    .await;
}
