//! The table, under `testing::Engine`, `udsink run` and `udsink verify`.

use std::{fs, time::UNIX_EPOCH};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use udsink::testing::{Engine, Fate, OnFailure, request};
use udsink_engine_test::scripted;
use udsink_proto::Role;

use crate::dead_letters::{FAILING, POISON, check_reasons_and_replay};
use crate::pod::SUBJECT;
use crate::table::{NAMES, RETRIES, rows};

const TRACE_PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

#[tokio::test]
async fn the_test_engine_follows_the_table() {
    for row in rows() {
        let dir = tempfile::tempdir().unwrap();
        let sink = |role| scripted(role, dir.path().into());
        let requests = row.scripts.iter().zip(NAMES).map(|(&script, name)| {
            request(script)
                .keys(["eu", name])
                .header("name", name)
                .watermark(UNIX_EPOCH)
                .user_metadata("audit", "user", "ann")
                .system_metadata("tracing", "traceparent", TRACE_PARENT)
                .system_metadata("tracing_udf", "traceparent", TRACE_PARENT)
        });
        let engine = Engine::new(sink(Role::Primary))
            .fallback(sink(Role::Fallback))
            .on_success(sink(Role::OnSuccess))
            .retries(RETRIES)
            .on_failure(row.on_failure);
        let deliveries = engine.run(requests).await;
        row.check(dir.path());
        assert_eq!(
            deliveries.iter().any(|one| one.fate == Fate::Failed),
            row.stops
        );
    }
}

#[test]
fn udsink_run_follows_the_table() {
    for row in rows() {
        let dir = tempfile::tempdir().unwrap();
        let records = row.scripts.iter().zip(NAMES).map(|(script, name)| {
            json!({
                "value": script, "keys": ["eu", name], "headers": {"name": name}, "watermark": 0,
                "user_metadata": {"audit": {"user": "ann"}},
                "system_metadata": {
                    "tracing": {"traceparent": TRACE_PARENT},
                    "tracing_udf": {"traceparent": TRACE_PARENT},
                },
            })
        });
        fs::write(
            dir.path().join("input"),
            json!(records.collect::<Vec<_>>()).to_string(),
        )
        .unwrap();
        let other = r#"exec "$SUBJECT" ."#;
        let output = udsink_testkit::udsink()
            .args("run --input input --format records --backoff 0".split(' '))
            .args(["--retries", &RETRIES.to_string()])
            .args(["--on-failure", row.on_failure_name()])
            .args(["--fallback", other, "--on-success", other])
            .args(["--", SUBJECT, "."])
            .env("SUBJECT", SUBJECT)
            .current_dir(&dir)
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(row.stops.into()), "{output:?}");
        row.check(dir.path());
    }
}

#[test]
fn under_udsink_run_a_dead_letter_has_its_reason_and_replays_as_it_was() {
    let dir = tempfile::tempdir().unwrap();
    let records = [("a", POISON), ("b", FAILING)].map(|(name, script)| {
        let value = BASE64_STANDARD.encode(script);
        json!({"id": name, "value_base64": value, "keys": ["eu", name], "headers": {"name": name}})
    });
    fs::write(dir.path().join("input"), json!(records).to_string()).unwrap();
    let output = udsink_testkit::udsink()
        .args("run --input input --format records --batch-size 1 --backoff 0".split(' '))
        .args(["--retries", &RETRIES.to_string()])
        .args(["--on-failure", "fallback"])
        .args(["--fallback", r#"OUT_DIR=dead exec "$KEEP""#])
        .args(["--", SUBJECT, "."])
        .env("KEEP", udsink_testkit::binary("example-dead-letters"))
        .current_dir(&dir)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    check_reasons_and_replay(dir.path());
}

/// It has no other sinks, so it is held to the primary's batches and to what it counts as diverted.
#[test]
fn udsink_verify_follows_the_table() {
    for row in rows() {
        let dir = tempfile::tempdir().unwrap();
        let templates = row.scripts.iter().zip(NAMES).map(|(script, name)| {
            // It retries for ever, so the sink itself diverts a message that is out of retries.
            let mut steps: Vec<_> = script.split('|').next().unwrap().split(',').collect();
            steps.resize(RETRIES as usize + 1, steps[steps.len() - 1]);
            let template = json!({
                "value": steps.join(",") + ",fallback", "keys": ["eu", name], "watermark": 0,
                "headers": {"name": name, "mark": "{{mark}}"},
                "user_metadata": {"audit": {"user": "ann"}},
                "system_metadata": {"tracing_udf": {"traceparent": TRACE_PARENT}},
            });
            format!("{template}\n")
        });
        fs::write(dir.path().join("input"), String::from_iter(templates)).unwrap();
        // The first batch is a full one, with each template once. The rest has each once more.
        let size = row.scripts.len();
        let output = udsink_testkit::udsink()
            .args("verify --input input --format records --faults 0 --json report".split(' '))
            .args(["--batch-size", &size.to_string()])
            .args(["--messages", &(2 * size).to_string()])
            .args(["--read", "cat journal", "--", SUBJECT, "."])
            .current_dir(&dir)
            .output()
            .unwrap();
        row.check_primary(dir.path());
        let report = fs::read_to_string(dir.path().join("report")).unwrap();
        let report: Value = report.parse().unwrap();
        if row.on_failure == OnFailure::Fallback {
            assert_eq!(report["diverted"], 2 * row.diverted(), "{output:?}");
            assert_eq!(report["found"], 2 * (size - row.diverted()), "{output:?}");
        }
    }
}
