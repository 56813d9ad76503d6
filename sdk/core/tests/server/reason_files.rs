//! The files in which a primary sink leaves its reasons.

use std::fs;

use chrono::DateTime;
use udsink::testing::{Reasons, Request, request};
use udsink::{Datum, Outcome};

fn at_epoch(value: impl Into<Vec<u8>>) -> Request {
    request(value).id("i").event_time(DateTime::UNIX_EPOCH)
}

#[test]
fn the_format_only_gains_fields() {
    // The two sinks of a pod may be built on different releases.
    let time = DateTime::from_timestamp(1, 2).unwrap();
    let datum = at_epoch([7; 300]).keys(["a", "b"]).event_time(time).into();
    let without_kind = Outcome::fallback_because("why");
    let entry = b"\x09\x17\x61\x90\xda\xa8\xce\x5b\xf7\x12\x03why";
    for (outcome, expected) in [
        (without_kind.clone(), [&b"\x0e"[..], entry].concat()),
        (
            without_kind.with_kind("k"),
            [&b"\x11"[..], entry, b"\x1a\x01k"].concat(),
        ),
    ] {
        let dir = tempfile::tempdir().unwrap();
        Reasons::leave(dir.path(), &datum, &outcome).unwrap();
        let mut files = fs::read_dir(dir.path().join("udsink-reasons")).unwrap();
        let file = files.next().unwrap().unwrap().path();
        assert_eq!(file.extension().unwrap(), "fallback");
        assert_eq!(fs::read(file).unwrap(), expected);
        assert_eq!(Reasons::open(dir.path()).fallback(&datum), outcome);
    }
}

#[test]
fn a_key_tells_apart_messages_that_share_an_id() {
    let long = |index: usize| {
        let mut value = vec![0; 1000];
        value[index] = 1;
        at_epoch(value)
    };
    let requests = [
        at_epoch("v"),
        at_epoch("w"),
        at_epoch("v").keys(["a", "b"]),
        at_epoch("v").keys(["ab"]),
        at_epoch("v").event_time(DateTime::from_timestamp_nanos(1)),
        long(0),
        long(999),
        at_epoch([0; 1000]),
        at_epoch([0; 1001]),
    ];
    let datums = requests.map(Datum::from);
    let dir = tempfile::tempdir().unwrap();
    for (index, datum) in datums.iter().enumerate() {
        Reasons::leave(dir.path(), datum, &Outcome::fallback_because(index)).unwrap();
    }
    for (index, datum) in datums.iter().enumerate() {
        let found = Reasons::open(dir.path()).fallback(datum);
        assert_eq!(found, Outcome::fallback_because(index));
    }
}

#[test]
fn a_reason_is_cut_between_characters() {
    let dir = tempfile::tempdir().unwrap();
    let datum = request("").into();
    Reasons::leave(
        dir.path(),
        &datum,
        &Outcome::fallback_because("€".repeat(1000)),
    )
    .unwrap();
    let found = Reasons::open(dir.path()).fallback(&datum);
    assert_eq!(found.reason().unwrap(), "€".repeat(341));
}
