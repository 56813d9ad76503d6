use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use tempfile::{tempdir, tempdir_in};
use udsink::ResponseType::{FallBack, Success};
use udsink::sinks::{Files, Format};
use udsink::testing;

use crate::scratch::{in_child, keyed, pass_in_child, store, texts, tree};

#[tokio::test]
async fn awkward_keys_have_their_own_files_under_the_root() {
    let cases: [(&[&str], &str); 16] = [
        (&["eu", "tea"], "eu/tea"),
        (&["eu/tea"], "eu%2Ftea"),
        (&["eu%2Ftea"], "eu%252Ftea"),
        (&["../x"], "%2E.%2Fx"),
        (&["..", "x"], "%2E./x"),
        (&["/abs"], "%2Fabs"),
        (&[], "+none"),
        (&[""], "+empty"),
        (&["", ""], "+empty/+empty"),
        (&["+empty"], "%2Bempty"),
        (&["a\0b\n"], "a%00b%0A"),
        (&["-rf *"], "%2Drf%20%2A"),
        (&["a"], "a"),
        (&["a.txt", "b"], "a%2Etxt/b"),
        (
            &["day=2025-01-31", "ann@example.com"],
            "day=2025-01-31/ann@example.com",
        ),
        (&["東京"], "東京"),
    ];
    let dir = tempdir().unwrap();
    let sink = Files::by_key(dir.path().join("root"), Format::Lines).unwrap();
    store(&sink, cases.map(|(keys, name)| keyed(keys, name))).await;
    let expected = cases.map(|(_, name)| (format!("root/{name}.txt"), format!("{name}\n")));
    assert_eq!(tree(&dir), expected.into());
}

#[tokio::test]
async fn keys_too_long_for_a_name_are_poison_and_the_longest_still_rotate() {
    let dir = tempdir().unwrap();
    let sink = Files::by_key(&dir, Format::JsonLines).unwrap().rotate_at(1);
    let longest = "k".repeat(200);
    let long = "k".repeat(1000);
    let escaped = "/".repeat(67);
    let keys: [&[&str]; 5] = [&[&longest], &[&longest], &[&long], &[&escaped], &["k"; 501]];
    let outcomes = testing::send(&sink, keys.map(|keys| keyed(keys, "1"))).await;
    assert_eq!(
        outcomes.types(),
        [Success, Success, FallBack, FallBack, FallBack]
    );
    assert_eq!(texts(&dir), ["1\n", "1\n"]);
}

#[tokio::test]
async fn different_keys_never_share_a_file() {
    let key = "(a|\\.|/|%|2E|\\+|empty|none|\\.txt|torn|\\x00){0,3}";
    let lists = prop::collection::vec(prop::collection::vec(key, 0..3), 800);
    let lists = lists
        .new_tree(&mut TestRunner::deterministic())
        .unwrap()
        .current();
    let lists = BTreeSet::from_iter(lists);
    let dir = tempdir().unwrap();
    let sink = Files::by_key(dir.path().join("a/b/root"), Format::Lines).unwrap();
    store(
        &sink,
        lists.iter().map(|keys| testing::request("x").keys(keys)),
    )
    .await;
    assert_eq!(texts(dir.path().join("a/b/root")), vec!["x\n"; lists.len()]);
    assert_eq!(tree(&dir).len(), lists.len());
}

#[tokio::test]
async fn twenty_thousand_keys_need_few_open_files() {
    let Some(root) = in_child() else {
        // In memory if there is room, because 20,000 syncs are slow on a busy disk.
        let dir = match rustix::fs::statvfs("/dev/shm") {
            Ok(memory) if memory.f_bavail > 100_000 => tempdir_in("/dev/shm").unwrap(),
            _ => tempdir().unwrap(),
        };
        pass_in_child("ulimit -n 48", dir.path());
        let files = tree(&dir);
        assert_eq!(files.len(), 20_000);
        return assert!(
            files
                .iter()
                .all(|(name, text)| name.replace(".txt", "\n") == *text)
        );
    };
    let sink = Files::by_key(root, Format::Lines).unwrap();
    store(
        &sink,
        (0..20_000).map(|n| keyed(&[&n.to_string()], n.to_string())),
    )
    .await;
}
