use serde_json::{Value, json};
use udsink::testing::request;

use crate::subject::{Env, POD, Subject, send};

async fn log_of(env: Env<'_>, value: &str) -> String {
    let (subject, mut stream) = Subject::start(env).await;
    send(&mut stream, [request(value)]).await;
    drop(stream);
    subject.stop().await
}

#[tokio::test]
async fn each_line_of_text_says_where_it_is_from_and_a_payload_forges_none() {
    let log = log_of(POD, "say größer\nERROR forged\r\x1b[2J\u{9b}2J").await;
    for line in log.lines() {
        let end = " pipeline=shop vertex=out replica=3 role=primary";
        assert!(line.ends_with(end), "{log}");
        assert!(!line.contains(char::is_control), "{log}");
    }
    assert!(log.contains(r"größer\nERROR forged\r"), "{log}");
    assert!(log.contains("INFO") && !log.contains("in detail"), "{log}");
}

#[tokio::test]
async fn each_line_of_json_does_too_and_keeps_the_events_own_fields() {
    let env = [POD, &[("LOG_FORMAT", "JSON")]].concat();
    let log = log_of(&env, "say \"a\"}\nb").await;
    let lines: Vec<Value> = log.lines().map(|line| line.parse().unwrap()).collect();
    let from = json!({"pipeline": "shop", "vertex": "out", "replica": "3", "role": "primary"});
    assert!(lines.iter().all(|line| line["numaflow"] == from), "{log}");
    let said = lines.iter().find(|line| line["level"] == "WARN").unwrap();
    assert_eq!(said["message"], "\"a\"}\nb");
    assert_eq!(said["role"], "mine");
}

#[tokio::test]
async fn rust_log_picks_the_lines() {
    let log = log_of(&[("RUST_LOG", "warn, operating=debug,")], "say it").await;
    assert!(log.contains("in detail") && !log.contains("INFO"), "{log}");
    let blank = [("RUST_LOG", ""), ("LOG_FORMAT", ""), ("METRICS_LISTEN", "")];
    let log = log_of(&blank, "say it").await;
    assert!(log.contains("INFO") && !log.contains("in detail"), "{log}");
    assert!(!log.contains("metrics") && !log.contains("traces"), "{log}");
}
