//! The reason files: what is found, and what the bounds evict.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use chrono::DateTime;

use super::file::MAX_BYTES;
use super::{Class, Held, Reasons, Writer};
use crate::testing::request;
use crate::{Datum, Outcome};

fn message(number: usize) -> Datum {
    request("")
        .id(number.to_string())
        .event_time(DateTime::UNIX_EPOCH)
        .into()
}

fn found(dir: &Path, number: usize) -> Outcome {
    Reasons::open(dir).fallback(&message(number))
}

fn reason(dir: &Path, number: usize) -> Option<String> {
    found(dir, number).reason().map(str::to_owned)
}

fn write(writer: &mut Writer, class: Class, numbers: Range<usize>, text: &str) -> Held {
    let outcome = match class {
        Class::Fallback => Outcome::fallback_because(text),
        Class::Failure => Outcome::failure(text),
    };
    let datums: Vec<_> = numbers.map(message).collect();
    let outcomes: Vec<_> = datums.iter().map(|datum| (datum, &outcome)).collect();
    writer.write(class, &outcomes).unwrap()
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
    let numbers = 500 * batch..500 * (batch + 1);
    write(writer, class, numbers, &"x".repeat(1024))
}

#[test]
fn the_latest_entry_counts_also_after_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    assert_eq!(found(dir.path(), 0), Outcome::fallback());
    let exhausted = Outcome::fallback_because("down").with_kind("retries_exhausted");
    for (class, text, expected) in [
        (Class::Failure, "down", exhausted),
        (Class::Fallback, "bad", Outcome::fallback_because("bad")),
        (Class::Fallback, "", Outcome::fallback()),
    ] {
        write(&mut Writer::new(dir.path()), class, 0..1, text);
        assert_eq!(found(dir.path(), 0), expected);
    }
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
    let mut writer = Writer::new(dir.path());
    write(&mut writer, Class::Fallback, 0..10_000, &"x".repeat(1024));
    assert!(bytes(dir.path()) <= MAX_BYTES);
    assert!(reason(dir.path(), 7_999).is_some());
}

#[test]
fn small_files_do_not_pile_up() {
    let dir = tempfile::tempdir().unwrap();
    let mut writer = Writer::new(dir.path());
    for number in 0..600 {
        write(&mut writer, Class::Failure, number..number + 1, "x");
    }
    assert_eq!(files(dir.path()).len(), 513);
}

#[test]
fn damage_costs_only_the_damaged_entries() {
    let dir = tempfile::tempdir().unwrap();
    let mut writer = Writer::new(dir.path());
    write(&mut writer, Class::Fallback, 0..2, "bad");
    let file = files(dir.path()).remove(0);
    let whole = fs::read(&file).unwrap();
    fs::write(&file, &whole[..whole.len() - 1]).unwrap();
    let newer = |offset| file.with_file_name(format!("{}.failure", u64::MAX - offset));
    fs::write(newer(1), [0xff; 100]).unwrap();
    fs::create_dir(newer(2)).unwrap();
    assert_eq!(reason(dir.path(), 0).unwrap(), "bad");
    assert_eq!(reason(dir.path(), 1), None);
}

#[test]
fn tidying_spares_the_other_class_and_an_earlier_writers_files() {
    let dir = tempfile::tempdir().unwrap();
    let mut writer = Writer::new(dir.path());
    write_batch(&mut writer, Class::Failure, 0);
    writer.tidy();
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);

    write_batch(&mut writer, Class::Failure, 1);
    let mut writer = Writer::new(dir.path());
    write_batch(&mut writer, Class::Failure, 2);
    write_batch(&mut writer, Class::Fallback, 3);
    writer.tidy();
    let found = [1, 2, 3].map(|batch| reason(dir.path(), 500 * batch).is_some());
    assert_eq!(found, [true, false, true]);
}
