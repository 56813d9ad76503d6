use serde_json::json;
use udsink::cdc::{History, Position};

use crate::{decode, kind};

fn at(op: &str, previous_commit: Option<u64>, lsn: u64, seconds: i64) -> Position {
    let sequence = json!([previous_commit.map(|it| it.to_string()), lsn.to_string()]);
    // As in an incremental snapshot, the position is only in `sequence`.
    let source = json!({"table": "t", "sequence": sequence.to_string(), "ts_ms": seconds * 1000});
    let event = json!({"op": op, "source": source, "before": {}, "after": {}});
    decode(event).unwrap().position()
}

/// The position that a row ends with.
fn end(events: &[Position]) -> Position {
    let mut history = History::default();
    for &event in events {
        if history.admits(event).unwrap_or(false) {
            history.record(event);
        }
    }
    history.current().unwrap()
}

/// One row's events, in the order in which Debezium sends them.
fn life() -> Vec<Position> {
    vec![
        at("r", None, 100, 1000),
        // Open during the snapshot, with two changes.
        at("u", None, 80, 1001),
        at("u", None, 90, 1001),
        at("u", Some(110), 120, 1002),
        // An insert that waited for the transaction that deleted its key.
        at("d", Some(130), 150, 1003),
        at("c", Some(160), 140, 1004),
        // An incremental snapshot, and a transaction that was open during it.
        at("r", Some(170), 190, 1005),
        at("u", Some(200), 180, 1006),
        // A new stream with its own snapshot.
        at("r", None, 300, 2000),
        at("u", None, 290, 2001),
        at("d", Some(310), 320, 2002),
        at("c", Some(310), 320, 2002),
    ]
}

#[test]
fn each_event_replaces_the_one_before_and_no_replay_undoes_it() {
    let life = life();
    for (index, &newest) in life.iter().enumerate() {
        for &old in &life[..=index] {
            assert_eq!(end(&[&life[..=index], &[old]].concat()), newest, "{old:?}");
        }
    }
}

#[test]
fn of_any_two_events_the_newer_wins_in_either_order() {
    let life = life();
    for (index, &newer) in life.iter().enumerate() {
        for &older in &life[..index] {
            assert_eq!(end(&[older, newer]), newer, "after {older:?}");
            assert_eq!(end(&[newer, older]), newer, "before {older:?}");
        }
    }
}

#[test]
fn a_first_transaction_may_commit_just_before_the_snapshots_time() {
    let snapshot = at("r", None, 100, 1000);
    let change = at("u", None, 90, 998);
    assert_eq!(end(&[snapshot, change]), change);
    assert_eq!(end(&[snapshot, change, snapshot]), change);
}

#[test]
fn an_order_that_cannot_be_told_is_poison() {
    let mut history = History::default();
    history.record(at("r", None, 300, 2000));
    for position in [at("u", None, 90, 1001), at("r", None, 0, 3000)] {
        let poison = history.admits(position).unwrap_err();
        assert_eq!(kind(&poison), "unclear_order");
    }
}

#[test]
fn a_stored_history_is_read_and_written_as_it_always_was() {
    let stored = r#"{"now":["w",null,290,2001000],"was":["s",null,300,2000000],"old":190}"#;
    let mut history = History::default();
    for &event in &life()[..10] {
        history.record(event);
    }
    assert_eq!(serde_json::to_string(&history).unwrap(), stored);
    assert_eq!(serde_json::from_str::<History>(stored).unwrap(), history);
}
