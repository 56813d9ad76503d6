//! The reason files: what is found, and what the bounds evict.

use std::fs;
use std::path::{Path, PathBuf};

use udsink_proto::Timestamp;
use udsink_proto::reasons::{Class, Held, Key, MAX_BYTES, Reader, Writer};

fn key(number: usize) -> Key {
    Key::new(&number.to_string(), [], b"", None)
}

fn reason(dir: &Path, number: usize) -> Option<String> {
    Reader::open(dir).get(key(number)).map(str::to_owned)
}

fn files(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir.join("udsink-reasons")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn bytes(dir: &Path) -> usize {
    let len = |file| fs::metadata(file).unwrap().len() as usize;
    files(dir).into_iter().map(len).sum()
}

/// Writes the longest reasons for the 500 messages from `500 * batch`.
fn write_batch(writer: &mut Writer, class: Class, batch: usize) -> Held {
    let text = "x".repeat(1024);
    let keys = (500 * batch..500 * (batch + 1)).map(key);
    let reasons = keys.map(|key| (key, text.as_str()));
    writer.write(class, reasons).unwrap()
}

#[test]
fn the_format_never_changes() {
    // The two sinks of a pod may be built on different releases.
    let dir = tempfile::tempdir().unwrap();
    let time = Timestamp {
        seconds: 1,
        nanos: 2,
    };
    let key = Key::new("i", ["a", "b"], &[7; 300], Some(time));
    let mut writer = Writer::new(dir.path());
    writer.write(Class::Fallback, [(key, "why")]).unwrap();
    let file = files(dir.path()).remove(0);
    assert_eq!(file.extension().unwrap(), "fallback");
    assert_eq!(
        fs::read(file).unwrap(),
        b"\x0e\x09\x17\x61\x90\xda\xa8\xce\x5b\xf7\x12\x03why"
    );
}

#[test]
fn a_key_tells_apart_messages_that_share_an_id() {
    let long = |index: usize| {
        let mut value = vec![0; 1000];
        value[index] = 1;
        Key::new("i", [], &value, None)
    };
    let keys = [
        Key::new("i", [], b"v", None),
        Key::new("i", [], b"w", None),
        Key::new("i", ["a", "b"], b"v", None),
        Key::new("i", ["ab"], b"v", None),
        Key::new(
            "i",
            [],
            b"v",
            Some(Timestamp {
                seconds: 0,
                nanos: 1,
            }),
        ),
        long(0),
        long(999),
        Key::new("i", [], &[0; 1000], None),
        Key::new("i", [], &[0; 1001], None),
    ];
    assert_eq!(std::collections::HashSet::from(keys).len(), keys.len());
}

#[test]
fn the_latest_entry_counts_also_after_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let write = |class, text| Writer::new(dir.path()).write(class, [(key(0), text)]);
    assert_eq!(reason(dir.path(), 0), None);
    write(Class::Failure, "down").unwrap();
    assert_eq!(reason(dir.path(), 0).unwrap(), "down");
    write(Class::Fallback, "bad").unwrap();
    assert_eq!(reason(dir.path(), 0).unwrap(), "bad");
    write(Class::Fallback, "").unwrap();
    assert_eq!(reason(dir.path(), 0), None);
}

#[test]
fn a_reason_is_cut_between_characters() {
    let dir = tempfile::tempdir().unwrap();
    let text = "€".repeat(1000);
    let mut writer = Writer::new(dir.path());
    writer.write(Class::Failure, [(key(0), &*text)]).unwrap();
    assert_eq!(reason(dir.path(), 0).unwrap(), "€".repeat(341));
}

#[test]
fn a_flood_evicts_neither_the_other_class_nor_what_is_held() {
    let dir = tempfile::tempdir().unwrap();
    let mut writer = Writer::new(dir.path());
    write_batch(&mut writer, Class::Fallback, 0);
    let _held = write_batch(&mut writer, Class::Failure, 1);
    for batch in 2..40 {
        write_batch(&mut writer, Class::Failure, batch);
    }
    let found = [0, 1, 2, 39].map(|batch| reason(dir.path(), 500 * batch).is_some());
    assert_eq!(found, [true, true, false, true]);
}

#[test]
fn the_bound_holds_over_held_files_restarts_and_one_huge_batch() {
    let dir = tempfile::tempdir().unwrap();
    let mut held = Vec::new();
    for _restart in 0..2 {
        let mut writer = Writer::new(dir.path());
        held.extend((0..20).map(|batch| write_batch(&mut writer, Class::Fallback, batch)));
        assert!(bytes(dir.path()) <= MAX_BYTES);
    }
    let text = "x".repeat(1024);
    let reasons = (0..10_000).map(|number| (key(number), &*text));
    let mut writer = Writer::new(dir.path());
    writer.write(Class::Fallback, reasons).unwrap();
    assert!(bytes(dir.path()) <= MAX_BYTES);
    assert!(reason(dir.path(), 7_999).is_some());
}

#[test]
fn small_files_do_not_pile_up() {
    let dir = tempfile::tempdir().unwrap();
    let mut writer = Writer::new(dir.path());
    for number in 0..600 {
        writer.write(Class::Failure, [(key(number), "x")]).unwrap();
    }
    assert_eq!(files(dir.path()).len(), 513);
}

#[test]
fn damage_costs_only_the_damaged_entries() {
    let dir = tempfile::tempdir().unwrap();
    let reasons = [(key(0), "first"), (key(1), "second")];
    let mut writer = Writer::new(dir.path());
    writer.write(Class::Fallback, reasons).unwrap();
    let file = files(dir.path()).remove(0);
    let whole = fs::read(&file).unwrap();
    fs::write(&file, &whole[..whole.len() - 1]).unwrap();
    let newer = |offset| file.with_file_name(format!("{}.failure", u64::MAX - offset));
    fs::write(newer(1), [0xff; 100]).unwrap();
    fs::create_dir(newer(2)).unwrap();
    assert_eq!(reason(dir.path(), 0).unwrap(), "first");
    assert_eq!(reason(dir.path(), 1), None);
}

#[test]
fn discarding_spares_the_other_class_and_an_earlier_writers_files() {
    let dir = tempfile::tempdir().unwrap();
    let mut writer = Writer::new(dir.path());
    write_batch(&mut writer, Class::Failure, 0);
    writer.discard(Class::Failure);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);

    write_batch(&mut writer, Class::Failure, 1);
    let mut writer = Writer::new(dir.path());
    write_batch(&mut writer, Class::Failure, 2);
    write_batch(&mut writer, Class::Fallback, 3);
    writer.discard(Class::Failure);
    let found = [1, 2, 3].map(|batch| reason(dir.path(), 500 * batch).is_some());
    assert_eq!(found, [true, false, true]);
}
