//! What must hold of dead letters, whichever engine diverted them.

use std::{fs, path::Path};

use serde_json::Value;
use udsink_engine_test::journal;
use udsink_testkit::udsink;

use crate::pod::SUBJECT;

/// Scripts for two messages: one is poison, and the other runs out of retries.
pub(crate) const POISON: &[u8] = b"poison no such customer|\xff\0\n";
pub(crate) const FAILING: &[u8] = b"fail busy,fail the disk is full";

/// `dir` has the primary sink's journal, and those two messages' dead letters in `dead`.
pub(crate) fn check_reasons_and_replay(dir: &Path) {
    let files = fs::read_dir(dir.join("dead")).unwrap();
    let letters: String = files
        .map(|file| fs::read_to_string(file.unwrap().path()).unwrap())
        .collect();
    let error = |line: &str| line.parse::<Value>().unwrap()["error"].take();
    assert_eq!(
        letters.lines().map(error).collect::<Vec<_>>(),
        ["no such customer", "the disk is full"]
    );

    let again = tempfile::tempdir().unwrap();
    fs::write(again.path().join("dead.jsonl"), letters).unwrap();
    let replay = udsink()
        .args("run --input dead.jsonl --format records --batch-size 1".split(' '))
        .args(["--on-failure", "drop", "--", SUBJECT, "."])
        .current_dir(&again)
        .output()
        .unwrap();
    // The poison is diverted again, and this run has no fallback sink to keep it.
    assert_eq!(replay.status.code(), Some(1), "{replay:?}");
    let said = String::from_utf8_lossy(&replay.stderr);
    assert!(said.contains("1 of 2 messages ended in no sink"), "{said}");
    assert_eq!(journal(again.path())[..2], journal(dir)[..2]);
}
