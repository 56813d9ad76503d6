//! Compares the Avro stage with parsing the same records as JSON: `cargo bench -p udsink-avro`.
//!
//! Both run as whole sinkers, in alternating rounds, so the stage pays for its own delivery too.

use std::sync::Arc;
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};
use udsink::stages::Avro;
use udsink::{Batch, Datum, Datums, Outcome, Sinker, convert, testing};
use udsink_testkit::registry::{Registry, bytes, framed, long};

const RECORDED: &str = include_str!("../../cdc/tests/data/avro.jsonl");
const BATCH: usize = 500;
const ROUNDS: usize = 41;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let array = |items| json!({"type": "array", "items": items});
    let small = json!({"type": "record", "name": "Small", "fields": [
        {"name": "id", "type": "long"}, {"name": "name", "type": "string"},
    ]});
    let registry = Registry::of_debezium()
        .with_schema(11, small)
        .with_schema(
            12,
            array(json!({"type": "long", "logicalType": "timestamp-micros"})),
        )
        .with_schema(13, array(json!("float")))
        .with_schema(14, json!("string"))
        .start();
    let avro = Avro::new(registry.url("")).unwrap();

    let times =
        Vec::from_iter((0..100).flat_map(|it| long(1_798_875_058_019_254 + it * 977_777_777)));
    let floats = Vec::from_iter((0..768).flat_map(|it| (it as f32).sin().to_le_bytes()));
    let text = "A line of a log, with a \"quoted\" word in it.\n".repeat(400);
    let loads = [
        ("Debezium's events", recorded()),
        (
            "two fields",
            vec![framed(11, &[&long(7), &bytes("green tea")])],
        ),
        (
            "100 timestamps",
            vec![framed(12, &[&long(100), &times, &long(0)])],
        ),
        (
            "768 floats",
            vec![framed(13, &[&long(768), &floats, &long(0)])],
        ),
        ("18 kB of text", vec![framed(14, &[&bytes(text)])]),
    ];
    println!(
        "{:20}{:>12}{:>12}{:>8}",
        "ns a message", "Avro stage", "serde_json", "ratio"
    );
    for (name, values) in loads {
        let values = Vec::from_iter(values.into_iter().cycle().take(BATCH));
        let [stage, parser] = compare(&avro, values).await;
        println!("{name:20}{stage:12.0}{parser:12.0}{:8.2}", stage / parser);
    }
}

fn recorded() -> Vec<Vec<u8>> {
    let value = |line: &str| {
        let record: Value = line.parse().unwrap();
        BASE64_STANDARD
            .decode(record["value_base64"].as_str()?)
            .ok()
    };
    RECORDED
        .lines()
        .filter_map(value)
        .filter(|value| !value.is_empty())
        .collect()
}

/// The median time for a message, through the stage and through a sink that parses its JSON.
async fn compare(avro: &Avro, values: Vec<Vec<u8>>) -> [f64; 2] {
    let values = Vec::from_iter(
        values
            .into_iter()
            .map(|it| Datum::from(testing::request(it))),
    );
    let as_json = Arc::new(Mutex::new(Vec::new()));
    let kept = as_json.clone();
    let keep = udsink::batch(convert::bytes, async move |batch: Batch<_>| {
        kept.lock()
            .extend(batch.iter().map(|item| item.datum.clone()));
        Ok(())
    });
    time(&avro.clone().then(keep), &values).await;
    let as_json = as_json.lock().clone();

    let stage = avro
        .clone()
        .then(udsink::batch(convert::bytes, async |_| Ok(())));
    let parser = udsink::batch(convert::json::<Value>, async |_| Ok(()));
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        times[0].push(time(&stage, &values).await);
        times[1].push(time(&parser, &as_json).await);
    }
    times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    })
}

async fn time(sink: &(impl Sinker + Sync), values: &[Datum]) -> f64 {
    let datums = Datums::from(values.to_vec());
    let start = Instant::now();
    let outcomes = sink.sink_datums(datums).await;
    let elapsed = start.elapsed();
    assert!(outcomes.into_iter().all(|it| it == Outcome::success()));
    elapsed.as_nanos() as f64 / values.len() as f64
}
