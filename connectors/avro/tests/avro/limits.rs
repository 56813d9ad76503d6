//! Values and schemas that ask for far more time or memory than their size justifies.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use udsink::ResponseType::{FallBack, Success};
use udsink_testkit::registry::{Registry, bytes, long};

use crate::debezium::recorded_avro;
use crate::support::{Pipeline, array, assert_refused, record};

#[tokio::test]
async fn a_huge_length_or_count_is_poison() {
    let huge = long(1 << 60);
    let rows_of_nulls = [long(1000), [long(9000), long(0)].concat().repeat(1000)].concat();
    let long_name = "n".repeat(900);
    let wordy = record("Wordy", &[(&long_name, json!("boolean"))]);
    let cases = [
        (json!("string"), huge.clone(), "end of"),
        (
            json!({"type": "fixed", "name": "F", "size": 1_u64 << 60}),
            vec![1],
            "end of",
        ),
        (
            json!({"type": "map", "values": "null"}),
            huge.clone(),
            "EOF",
        ),
        (array(json!("null")), huge.clone(), "more items"),
        (
            array(json!("null")),
            [long(i64::MIN), long(0)].concat(),
            "more items",
        ),
        (array(record("Empty", &[])), huge, "more items"),
        (array(array(json!("null"))), rows_of_nulls, "more items"),
        (
            array(wordy),
            [long(1000), vec![0; 1001]].concat(),
            "100 times as long",
        ),
        (
            json!([{"type": "bytes", "logicalType": "decimal"}]),
            [long(0), bytes([1; 70_000])].concat(),
            "64 KiB",
        ),
    ];
    for (schema, avro, cause) in cases {
        let result = Pipeline::of(schema).decode(&[&avro]).await;
        assert_refused(result, "invalid_avro", cause);
    }
}

#[tokio::test]
async fn a_value_may_nest_deeply_but_not_without_end() {
    let pipeline = Pipeline::of(record("List", &[("next", json!(["null", "List"]))]));
    let list = |links| [long(1).repeat(links), long(0)].concat();
    let json = pipeline.decode(&[&list(127)]).await.unwrap();
    assert_eq!(
        json,
        format!("{}null{}", r#"{"next":"#.repeat(128), "}".repeat(128))
    );
    let endless = pipeline.decode(&[&list(1_000_000)]).await;
    assert_refused(endless, "invalid_avro", "recursivity limit");
}

/// A union of the records `R0` to `R{count}`. Each but the last has the fields that `fields` makes
/// from the name of the next.
fn chain(count: usize, fields: impl Fn(String) -> Vec<(&'static str, Value)>) -> Value {
    let link = |index| record(&format!("R{index}"), &fields(format!("R{}", index + 1)));
    let last = record(&format!("R{count}"), &[]);
    (0..count).map(link).chain([last]).collect()
}

#[tokio::test]
async fn a_schema_that_would_hang_or_overflow_the_stack_is_refused() {
    let one = |next| vec![("a", json!(next))];
    let two = |next| vec![("a", json!(next)), ("b", json!(next))];
    let optional = |next| vec![("a", json!(["null", next]))];
    let cases = [
        (record("Me", &[("me", json!("Me"))]), "always holds itself"),
        (chain(60, two), "a million fields"),
        (chain(5000, one), "256 deep"),
        (chain(5000, optional), "256 deep"),
        (json!({"type": "int", "doc": "d".repeat(5 << 20)}), "4 MiB"),
        (record(&"n".repeat(1001), &[]), "1000 bytes"),
        (
            json!(["int", {"type": "int", "logicalType": "date"}]),
            "Int twice",
        ),
        (json!("Nowhere"), "Nowhere"),
    ];
    for (schema, cause) in cases {
        let result = Pipeline::of(schema).decode(&[&long(0)]).await;
        assert_refused(result, "invalid_schema", cause);
    }

    // These are just within the limits.
    let deep = Pipeline::of(chain(254, one)).decode(&[&long(0)]).await;
    assert_eq!(deep.unwrap().matches('{').count(), 255);
    let doubling = Pipeline::of(chain(16, two)).decode(&[&long(0)]).await;
    assert_refused(doubling, "invalid_avro", "100 times as long");
}

#[tokio::test]
async fn a_damaged_event_is_json_or_poison() {
    let pipeline = Pipeline::new(Registry::of_debezium().start());
    let mut events = recorded_avro();
    events.retain(|event| !event.is_empty());
    let damage = prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4);
    let damaged = (prop::sample::select(events), damage).prop_map(|(mut event, damage)| {
        for (place, byte) in damage {
            *place.get_mut(&mut event[5..]) = byte;
        }
        event
    });
    let mut runner = TestRunner::deterministic();
    let values = (0..2000).map(|_| damaged.new_tree(&mut runner).unwrap().current());

    let types = pipeline.send(values).await.types();
    let stored = pipeline.stored.take();
    let count = |kind| types.iter().filter(|it| **it == kind).count();
    assert_eq!(count(Success), stored.len());
    assert_eq!(count(FallBack), 2000 - stored.len());
    assert!((100..1900).contains(&stored.len()), "{}", stored.len());
    for json in stored {
        serde_json::from_str::<Value>(&json).expect(&json);
    }
}
