//! What other programs do to the files: hold their locks, and truncate them.

use std::fs::{self, File};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use futures_util::FutureExt;
use rustix::fs::{FlockOperation, flock};
use tempfile::tempdir;
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::connector::guarded;
use udsink::sinks::{Csv, Files, Format};
use udsink::{Context, Sinker, testing};

use crate::scratch::{in_child, keyed, pass_in_child, store, texts};

fn hold(path: impl AsRef<Path>) -> File {
    let file = File::create(path).unwrap();
    flock(&file, FlockOperation::LockExclusive).unwrap();
    file
}

#[tokio::test(start_paused = true)]
async fn a_held_lock_fails_only_its_own_file() {
    let dir = tempdir().unwrap();
    let sink = Files::by_key(&dir, Format::Lines).unwrap();
    let sink = sink.lock_timeout(Duration::from_millis(150));
    // More than are written at a time, and all before the free one.
    let keys = Vec::from_iter((0..20).map(|n| format!("a{n}")));
    let held = Vec::from_iter(
        keys.iter()
            .map(|key| hold(dir.path().join(format!("{key}.txt")))),
    );
    let batch = || keys.iter().map(|key| keyed(&[key], "late"));

    let outcomes = testing::send(&sink, batch().chain([keyed(&["b"], "free")])).await;
    assert_eq!(
        outcomes.types(),
        [vec![Failure; 20], vec![Success]].concat()
    );
    let error = outcomes[0].error().unwrap();
    assert!(error.contains("a0.txt\": another writer still holds its lock after 150ms"));
    assert_eq!(texts(&dir).concat(), "free\n");

    drop(held);
    store(&sink.lock_timeout(Duration::MAX), batch()).await;
    assert_eq!(texts(&dir).concat(), "late\n".repeat(20) + "free\n");
}

#[tokio::test]
async fn a_stop_ends_the_wait_for_a_lock() {
    let dir = tempdir().unwrap();
    let open = |name| Files::single(dir.path().join(name), Format::Lines).unwrap();
    for (sink, locked) in [(open("a"), "a"), (open("b").latest_only(), ".b+new")] {
        let sink = sink.lock_timeout(Duration::MAX);
        let _held = hold(dir.path().join(locked));
        let (context, stop) = Context::stoppable();
        let mut batch = Box::pin(guarded(&sink, &context, vec![testing::request("x").into()]));
        assert!((&mut batch).now_or_never().is_none());
        stop.stop();
        let outcomes = batch.await;
        assert!(
            outcomes[0]
                .error()
                .unwrap()
                .ends_with("the sink is stopping")
        );
    }
}

/// The write is held at the warning about the torn record, which comes before it appends.
#[tokio::test]
async fn closing_waits_for_a_write_that_outlived_its_batch() {
    static GATE: Barrier = Barrier::new(2);
    let Some(dir) = in_child() else {
        return pass_in_child("", tempdir().unwrap().path());
    };
    let hold_the_writer = || {
        GATE.wait();
        GATE.wait();
        std::io::sink()
    };
    tracing_subscriber::fmt()
        .with_writer(hold_the_writer)
        .init();
    let path = dir.join("out");
    fs::write(&path, "torn").unwrap();
    let sink = Files::single(&path, Format::Lines).unwrap();
    tokio::select! {
        _ = testing::send(&sink, ["late"]) => panic!("the write was not held"),
        _ = tokio::task::spawn_blocking(|| GATE.wait()) => {}
    }

    let mut closing = sink.close_sink();
    let has_waited = (&mut closing).now_or_never().is_none();
    GATE.wait();
    assert!(has_waited);
    closing.await;
    assert_eq!(fs::read_to_string(&path).unwrap(), "late\n");
    sink.close_sink().await;
    store(&sink, ["after"]).await;
    assert_eq!(fs::read_to_string(&path).unwrap(), "late\nafter\n");
}

#[tokio::test]
async fn a_file_that_was_emptied_gets_its_header_back() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("out.csv");
    let sink = Files::single(&path, Csv::new()).unwrap();
    store(&sink, [r#"{"a":1,"b":2}"#]).await;
    File::create(&path).unwrap();
    store(&sink, [r#"{"b":3}"#, r#"{"a":4}"#]).await;
    assert_eq!(texts(&dir), ["a,b\n,3\n4,\n"]);
}

/// As logrotate's `copytruncate` does, with no lock. It strikes once in a batch, as soon as that
/// has written something.
#[tokio::test]
async fn a_file_that_is_emptied_during_a_write_keeps_its_header() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("out.csv");
    let open = || Files::single(&path, Csv::new()).unwrap();
    let sink = open();
    let pad = "x".repeat(50_000);
    let row = |n| format!(r#"{{"id":{n},"pad":"{pad}"}}"#);
    let mut restarts = 0;
    for _ in 0..100 {
        store(&sink, [r#"{"id":-1,"pad":""}"#]).await;
        let file = File::options().write(true).open(&path).unwrap();
        let before = file.metadata().unwrap().len();
        let is_done = Arc::new(AtomicBool::new(false));
        let logrotate = std::thread::spawn({
            let is_done = is_done.clone();
            move || {
                while file.metadata().unwrap().len() == before && !is_done.load(Ordering::Relaxed) {
                    std::thread::yield_now();
                }
                file.set_len(0).unwrap();
            }
        });
        store(&sink, (0..40).map(row)).await;
        is_done.store(true, Ordering::Relaxed);
        logrotate.join().unwrap();

        // The file is empty if logrotate came only after the batch.
        let text = fs::read_to_string(&path).unwrap();
        let rows = String::from_iter((0..40).map(|n| format!("{n},{pad}\n")));
        assert!(
            text.is_empty() || text == format!("id,pad\n{rows}"),
            "{text:.40}"
        );
        restarts += usize::from(!text.is_empty());
        if restarts == 3 {
            return store(&open(), [row(40)]).await;
        }
    }
    panic!("the truncations came during only {restarts} writes");
}

#[tokio::test]
async fn a_new_field_rotates_to_a_wider_header_that_replicas_and_restarts_follow() {
    let dir = tempdir().unwrap();
    let open = |csv: Csv| Files::single(dir.path().join("out.csv"), csv);
    let one = open(Csv::new()).unwrap();
    let other = open(Csv::new().columns(["a"]).rotate_on_new_field()).unwrap();
    store(&other, [r#"{"a":1}"#]).await;
    store(&one, [r#"{"a":2}"#, r#"[{"a":3},{"b":4}]"#, r#"{"a":5}"#]).await;
    store(&other, [r#"{"b":6}"#, r#"{"c":7}"#]).await;
    store(&open(Csv::new()).unwrap(), [r#"{"a":8,"c":9}"#]).await;
    let expected = ["a\n1\n2\n", "a,b\n3,\n,4\n5,\n,6\n", "a,b,c\n,,7\n8,,9\n"];
    assert_eq!(texts(&dir), expected);

    // Poison widens nothing.
    let outcomes = testing::send(&one, [r#"{"d":"\ud800"}"#]).await;
    assert_eq!(outcomes.types(), [FallBack]);
    assert!(outcomes[0].reason().is_some());
    assert_eq!(texts(&dir), expected);
}

#[tokio::test]
async fn json_may_start_with_a_byte_order_mark() {
    let dir = tempdir().unwrap();
    for format in [Csv::new().into(), Format::JsonLines] {
        let sink = Files::by_key(&dir, format).unwrap();
        store(&sink, ["\u{feff}{\"a\":\"-12.50\"}\r\n"]).await;
    }
    assert_eq!(texts(&dir), ["a\n-12.50\n", "{\"a\":\"-12.50\"}\n"]);
}

#[tokio::test]
async fn every_refusal_has_its_kind_and_its_reason() {
    use Format::{JsonLines, Lines};
    let dir = tempdir().unwrap();
    let long = "k".repeat(201);
    let csv = || Csv::new().into();
    let only_a = Csv::new().columns(["a"]).into();
    for (format, key, value, kind, reason) in [
        (JsonLines, "a", &b"{"[..], "invalid_json", "JSON: EOF"),
        (JsonLines, "a", b"\xff\xfe1\0", "invalid_utf8", "not UTF-8"),
        (Lines, "a", b"1\n2", "several_lines", "several lines"),
        (Lines, &long, b"1", "keys_too_long", "keys are too long"),
        (csv(), "a", b"7", "unexpected_json", "not a JSON object"),
        (csv(), "a", b"{}", "no_columns", "at least one column"),
        (csv(), "a", br#"{"@":1,"'@":2}"#, "duplicate_column", "two"),
        (only_a, "a", br#"{"b":1}"#, "unknown_column", "\"b\" has no"),
    ] {
        let sink = Files::by_key(&dir, format).unwrap();
        let outcome = &testing::send(&sink, [keyed(&[key], value)]).await[0];
        assert_eq!(outcome.reason_kind(), Some(kind));
        assert!(outcome.reason().unwrap().contains(reason), "{outcome:?}");
    }
}
