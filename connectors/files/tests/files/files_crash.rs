//! Crashes and write errors.

use std::collections::HashSet;
use std::fs;
use std::io::{BufRead, BufReader};

use serde_json::json;
use tempfile::tempdir;
use udsink::ResponseType::{Failure, Success};
use udsink::sinks::{Csv, Files, Format};
use udsink::testing;

use crate::scratch::{child, in_child, keyed, pass_in_child, store, texts, tree};

#[tokio::test]
async fn a_torn_end_is_moved_aside_wherever_it_was_cut() {
    let csv: &[_] = &["a,b\n", "1,\"x\n\"\"y\"\",\n\"\n"];
    for (format, records, header, next) in [
        (
            Format::JsonLines,
            &["[1]\n", "123\n"][..],
            "",
            "{\"a\":1,\"b\":2}\n",
        ),
        (
            Format::Lines,
            &["one\n", "two\n"],
            "",
            "{\"a\":1,\"b\":2}\n",
        ),
        (Csv::new().into(), csv, csv[0], "1,2\n"),
    ] {
        let all = records.concat();
        // The next test covers JSON that lacks nothing but its line feed.
        for cut in (0..=all.len()).filter(|&cut| &all[..cut] != "[1]") {
            let dir = tempdir().unwrap();
            let path = dir.path().join("out");
            fs::write(&path, &all[..cut]).unwrap();
            let sink = Files::single(path, format.clone()).unwrap();
            store(&sink, [r#"{"a":1,"b":2}"#]).await;

            let ends = [all.len(), records[0].len(), 0];
            let (whole, torn) =
                all[..cut].split_at(ends.into_iter().find(|&end| end <= cut).unwrap());
            let mut expected = vec![[if whole.is_empty() { header } else { whole }, next].concat()];
            expected.extend((!torn.is_empty()).then(|| format!("{torn}\n")));
            assert_eq!(texts(&dir), expected);
        }
    }
}

#[tokio::test]
async fn whole_json_with_no_line_end_stays_and_half_of_it_does_not() {
    let dir = tempdir().unwrap();
    let long = format!("{{\"a\":\"{}", "x".repeat(10_000));
    fs::write(dir.path().join("a.jsonl"), "1\n{\"a\":1}").unwrap();
    fs::write(dir.path().join("b.jsonl"), "1\n{\"a\":").unwrap();
    fs::write(dir.path().join("c.jsonl"), format!("1\n{long}")).unwrap();
    let sink = Files::by_key(&dir, Format::JsonLines).unwrap();
    store(&sink, ["a", "b", "c"].map(|key| keyed(&[key], "2"))).await;
    let expected = [
        "1\n{\"a\":1}\n2\n",
        "1\n2\n",
        "{\"a\":\n",
        "1\n2\n",
        &(long + "\n"),
    ];
    assert_eq!(texts(&dir), expected);
    assert!(dir.path().join("b.jsonl+torn").exists());
}

#[tokio::test]
async fn what_another_writer_did_between_two_batches_is_checked() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("out");
    let sink = Files::single(&path, Csv::new()).unwrap();
    store(&sink, [r#"{"a":1}"#]).await;
    fs::write(&path, "a\n1\n2\n\"torn\n").unwrap();
    store(&sink, [r#"{"a":3}"#]).await;
    assert_eq!(texts(&dir), ["a\n1\n2\n3\n", "\"torn\n\n"]);
    // An edit, after which the place where the last batch ended looks like an opening quote.
    fs::write(&path, "a\n\"1234\n\"\n2\n").unwrap();
    store(&sink, [r#"{"a":4}"#]).await;
    assert_eq!(texts(&dir)[0], "a\n\"1234\n\"\n2\n4\n");
}

#[tokio::test(start_paused = true)]
async fn a_write_that_runs_out_of_room_fails_and_leaves_nothing_behind() {
    let Some(root) = in_child() else {
        let dir = tempdir().unwrap();
        // The kernel writes up to the limit and then refuses, as on a full disk.
        pass_in_child("trap '' XFSZ; ulimit -f 1", dir.path());
        return assert_eq!(texts(&dir), ["one\ntwo\nthree\n", "other\n", "old\n"]);
    };
    let sink = Files::by_key(&root, Format::Lines).unwrap();
    let long = "x".repeat(5000);
    store(&sink, [keyed(&["a"], "one")]).await;
    let batch = [
        keyed(&["a"], "two"),
        keyed(&["a"], &*long),
        keyed(&["b"], "other"),
    ];
    let outcomes = testing::send(&sink, batch).await;
    // The first write was undone, and a smaller one then had room for `two`.
    assert_eq!(outcomes.types(), [Success, Failure, Success]);
    let error = format!("cannot write to {:?}: File too large", root.join("a.txt"));
    assert!(outcomes[1].error().unwrap().starts_with(&error));
    assert_eq!(texts(&root), ["one\ntwo\n", "other\n"]);
    store(&sink, [keyed(&["a"], "three")]).await;

    let latest = Files::single(root.join("c"), Format::Lines)
        .unwrap()
        .latest_only();
    store(&latest, ["old"]).await;
    assert_eq!(testing::send(&latest, [long]).await.types(), [Failure]);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_fails_is_tried_again_after_a_backoff() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("a.txt");
    fs::create_dir(&path).unwrap();
    let sink = Files::by_key(&dir, Format::Lines).unwrap();
    let repair = async {
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
        fs::remove_dir(&path).unwrap();
    };
    let batch = [keyed(&["a"], "1"), keyed(&["b"], "2"), keyed(&["a"], "3")];
    tokio::join!(store(&sink, batch), repair);
    assert_eq!(texts(&dir), ["1\n3\n", "2\n"]);
}

#[tokio::test(start_paused = true)]
async fn what_is_not_a_regular_file_fails_and_is_left_in_place() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("out");
    std::os::unix::fs::symlink("/dev/null", &path).unwrap();
    let open = || Files::single(&path, Format::Lines).unwrap();
    for sink in [open().rotate_at(1), open().latest_only()] {
        let outcomes = testing::send(&sink, ["a", "b"]).await;
        assert!(
            outcomes[1]
                .error()
                .unwrap()
                .ends_with("it is not a regular file")
        );
        assert!(path.is_symlink());
    }
}

/// Two replicas at a time share three keys, with rotation, and are killed while they write.
#[tokio::test]
async fn every_acknowledged_record_survives_sigkill() {
    let pad = "line\n\"quoted\",".repeat(300);
    let open = |root: &_| Files::by_key(root, Csv::new()).unwrap().rotate_at(200_000);
    let message = |key: usize, id: &str| {
        keyed(
            &["k", &key.to_string()],
            json!({"id": id, "pad": pad}).to_string(),
        )
    };
    if let Some(root) = in_child() {
        let sink = open(root.as_path());
        let writer = std::env::var("WRITER").unwrap();
        for batch in 0.. {
            let ids = (0..12).map(|n| format!("{writer}-{batch}-{n}"));
            store(&sink, ids.enumerate().map(|(n, id)| message(n % 3, &id))).await;
            println!("stored {writer}-{batch}");
        }
    }

    let dir = tempdir().unwrap();
    let mut acknowledged = Vec::new();
    for round in 0..20 {
        let start = |n| {
            child("", dir.path())
                .env("WRITER", format!("{round}.{n}"))
                .spawn()
        };
        for mut replica in [0, 1].map(|n| start(n).unwrap()) {
            let lines = BufReader::new(replica.stdout.take().unwrap()).lines();
            let mut batches =
                lines.filter_map(|line| Some(line.ok()?.strip_prefix("stored ")?.to_owned()));
            acknowledged.push(batches.next().unwrap());
            // Not a wait: it spreads the kills over the steps of a batch.
            std::thread::sleep(std::time::Duration::from_micros(700 * round));
            replica.kill().unwrap();
            acknowledged.extend(batches);
            replica.wait().unwrap();
        }
    }
    store(
        &open(dir.path()),
        (0..3).map(|key| message(key, &format!("last-{key}"))),
    )
    .await;

    let mut ids = HashSet::new();
    for (name, text) in tree(&dir).iter().filter(|file| file.0.ends_with(".csv")) {
        assert!(
            text.starts_with("id,pad\n") && text.len() <= 200_000,
            "{name}"
        );
        for row in csv::Reader::from_reader(text.as_bytes()).records() {
            let row = row.unwrap();
            assert!(row[1] == pad && ids.insert(row[0].to_owned()), "{name}");
        }
    }
    for batch in acknowledged {
        assert!(
            (0..12).all(|n| ids.contains(&format!("{batch}-{n}"))),
            "{batch}"
        );
    }
}
