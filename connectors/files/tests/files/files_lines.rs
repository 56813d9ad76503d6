//! The line formats, rotation and the latest value.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use tempfile::tempdir;
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::convert::{self, Convert};
use udsink::sinks::{Csv, Files, Format};
use udsink::{Datum, OnPoison, Poison, testing};

use crate::scratch::{keyed, store, texts, tree};

#[tokio::test]
async fn json_is_one_line_with_its_digits_and_anything_else_is_poison() {
    let dir = tempdir().unwrap();
    let sink = Files::single(dir.path().join("new/out.jsonl"), Format::JsonLines).unwrap();
    let values: [&[u8]; 6] = [
        b" {\"z\":1.10,\r\n\"a\":\"x\\ny\"}\n",
        b"{\"a\":",
        b"1 2",
        b"",
        b"\"\xff\"",
        b"123456789012345678901234567890",
    ];
    let types = testing::send(&sink, values).await.types();
    assert_eq!(
        types,
        [Success, FallBack, FallBack, FallBack, FallBack, Success]
    );
    let expected = "{\"z\":1.10,\"a\":\"x\\ny\"}\n123456789012345678901234567890\n";
    assert_eq!(
        tree(&dir),
        [("new/out.jsonl".into(), expected.into())].into()
    );
}

#[tokio::test]
async fn raw_lines_keep_their_bytes_and_cannot_forge_another() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("out");
    let sink = Files::single(&path, Format::Lines).unwrap();
    let values: [&[u8]; 4] = [b"\xff\x00", b"a\nb", b"ended\n", b""];
    let types = testing::send(&sink, values).await.types();
    assert_eq!(types, [Success, FallBack, Success, Success]);
    assert_eq!(fs::read(path).unwrap(), b"\xff\x00\nended\n\n");
}

#[tokio::test]
async fn an_encoder_chooses_what_is_written() {
    let dir = tempdir().unwrap();
    let sink = Files::by_key(&dir, Format::JsonLines).unwrap();
    let sink = sink.encoder(convert::i64.map(|n| format!("[{n}]")));
    let types = testing::send(&sink, ["1", "x"]).await.types();
    assert_eq!(types, [Success, FallBack]);
    assert_eq!(texts(&dir), ["[1]\n"]);
}

#[tokio::test]
async fn a_failure_holds_back_the_later_messages_of_its_key_alone() {
    let dir = tempdir().unwrap();
    let sink = Files::single(dir.path().join("out"), Csv::new().columns(["n"])).unwrap();
    let sink = sink.on_poison(OnPoison::Retry).encoder(|datum: &Datum| {
        assert_ne!(datum.value(), b"panic");
        Ok::<_, Poison>(datum.value().to_vec())
    });
    let batch = [
        keyed(&["a"], "panic"),
        keyed(&["b"], r#"{"other":1}"#),
        keyed(&["a"], r#"{"n":1}"#),
        keyed(&["b"], r#"{"n":2}"#),
        keyed(&["c"], r#"{"n":3}"#),
    ];
    let types = testing::send(&sink, batch).await.types();
    assert_eq!(types, [Failure, Failure, Failure, Failure, Success]);
    assert_eq!(texts(&dir), ["n\n3\n"]);
}

#[tokio::test]
async fn a_file_is_rotated_before_it_would_pass_its_size() {
    let dir = tempdir().unwrap();
    let open = || Files::single(dir.path().join("out.txt"), Format::Lines).unwrap();
    store(&open().rotate_at(6), ["a1", "a2", "b1"]).await;
    store(&open().rotate_at(6), ["b2", "far too long", "d1"]).await;
    assert_eq!(
        texts(&dir),
        ["a1\na2\n", "b1\nb2\n", "far too long\n", "d1\n"]
    );
    let names: Vec<_> = tree(&dir).into_keys().collect();
    chrono::NaiveDateTime::parse_from_str(&names[0], "out+%Y%m%dT%H%M%S%.6fZ.txt").unwrap();
    assert_eq!(names[3], "out.txt");
}

#[tokio::test]
async fn a_file_is_rotated_in_a_later_period_also_after_a_restart() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("out.txt");
    // The second period has only just begun, so no other begins during the test.
    let period = SystemTime::UNIX_EPOCH.elapsed().unwrap() - Duration::from_secs(60);
    let open = || {
        Files::single(&path, Format::Lines)
            .unwrap()
            .rotate_every(period)
    };
    store(&open(), ["a"]).await;
    store(&open(), ["b"]).await;
    let earlier = SystemTime::UNIX_EPOCH + period - Duration::from_secs(1);
    File::open(&path).unwrap().set_modified(earlier).unwrap();
    store(&open(), ["c", "d"]).await;
    assert_eq!(texts(&dir), ["a\nb\n", "c\nd\n"]);
}

#[tokio::test]
async fn only_the_latest_good_value_of_each_key_is_kept() {
    let dir = tempdir().unwrap();
    // As a crash leaves it.
    fs::write(dir.path().join(".a.csv+new"), "a longer draft, half writ").unwrap();
    let sink = Files::by_key(&dir, Csv::new()).unwrap().latest_only();
    store(
        &sink,
        [keyed(&["a"], r#"{"n":1}"#), keyed(&["b"], r#"{"n":2}"#)],
    )
    .await;
    assert_eq!(texts(&dir), ["n\n1\n", "n\n2\n"]);
    let batch = [r#"{"n":3}"#, r#"[{"m":4},{"m":5}]"#, "{}"].map(|value| keyed(&["a"], value));
    let types = testing::send(&sink, batch).await.types();
    assert_eq!(types, [Success, Success, FallBack]);
    assert_eq!(texts(&dir), ["m\n4\n5\n", "n\n2\n"]);
}

#[tokio::test]
async fn a_file_or_a_root_that_was_taken_away_is_made_again() {
    let dir = tempdir().unwrap();
    let root = dir.path().join("root");
    let sink = Files::by_key(&root, Csv::new()).unwrap();
    store(&sink, [keyed(&["a", "b"], r#"{"n":1}"#)]).await;
    fs::rename(&root, dir.path().join("old")).unwrap();
    store(&sink, [keyed(&["a", "b"], r#"{"n":2}"#)]).await;
    assert_eq!(texts(&dir), ["n\n1\n", "n\n2\n"]);
}

#[test]
fn a_wrong_place_is_refused_at_the_start() {
    let dir = tempdir().unwrap();
    let file = dir.path().join("file");
    fs::write(&file, "").unwrap();
    let refusal = |files: Result<Files, _>| format!("{:?}", files.unwrap_err());
    assert_eq!(
        refusal(Files::single(&dir, Format::Lines)),
        format!("cannot write to {:?}: is a directory", dir.path())
    );
    assert!(refusal(Files::by_key(file.join("x"), Format::Lines)).contains("Not a directory"));
    assert!(refusal(Files::by_key("", Format::Lines)).contains("empty"));
    let twice = Csv::new().columns(["a", "a"]);
    assert!(refusal(Files::by_key(&dir, twice)).ends_with("two columns have the same name"));
}
