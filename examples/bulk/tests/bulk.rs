use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use serde_json::{Value, json};
use udsink_testkit::{Example, Mock, Received, Run};

const BINARY: &str = env!("CARGO_BIN_EXE_example-bulk");

/// The ids and documents of a request, which must be as the API's documentation has it.
fn documents(post: &Received) -> Vec<(String, String)> {
    assert_eq!(post.header("content-type"), Some("application/x-ndjson"));
    assert_eq!(post.uri.path(), "/products/_bulk");
    let lines: Vec<_> = post
        .text()
        .strip_suffix('\n')
        .unwrap()
        .split('\n')
        .collect();
    let read = |pair: &[&str]| {
        let action: Value = pair[0].parse().unwrap();
        (
            action["index"]["_id"].as_str().unwrap().into(),
            pair[1].into(),
        )
    };
    lines.chunks(2).map(read).collect()
}

/// Refuses a document once, with the item that its field `first` holds, and any large request.
fn index() -> Mock {
    let seen = Arc::new(Mutex::new(HashSet::new()));
    Mock::start(async move |post| {
        if post.body.len() > 100_000 {
            return Err(StatusCode::PAYLOAD_TOO_LARGE);
        }
        let judge = |(id, document): (String, String)| {
            let first = document.parse::<Value>().unwrap().get("first").cloned();
            let refusal = first.filter(|_| seen.lock().unwrap().insert(id));
            json!({"index": refusal.unwrap_or(json!({"status": 201}))})
        };
        let items: Vec<_> = documents(&post).into_iter().map(judge).collect();
        Ok(json!({"items": items}).to_string())
    })
}

fn run(index: &Mock, values: &[String]) -> Run {
    let input = tempfile::NamedTempFile::new().unwrap();
    let record = |value| format!("{}\n", json!({"keys": ["k"], "value": value}));
    std::fs::write(&input, values.iter().map(record).collect::<String>()).unwrap();
    let sink = Example {
        binary: BINARY,
        env: &[
            ("BULK_URL", &index.url("/products/_bulk")),
            ("NO_PROXY", "*"),
        ],
    };
    sink.run(&input, &["--retries", "0"])
}

fn refused(status: u16, kind: &str, reason: &str) -> String {
    json!({"first": {"status": status, "error": {"type": kind, "reason": reason}}}).to_string()
}

#[test]
fn only_bad_documents_are_diverted_and_only_refused_ones_are_sent_again() {
    let cases = [
        (
            "{\r\n \"big\": 12345678901234567890123\n}".into(),
            "success",
            1,
        ),
        (
            refused(429, "es_rejected_execution_exception", "full"),
            "success",
            2,
        ),
        (json!({"first": {"status": 500}}).to_string(), "success", 2),
        (
            refused(400, "index_closed_exception", "closed"),
            "success",
            2,
        ),
        (
            refused(
                400,
                "illegal_argument_exception",
                "no write index is defined for alias [a]",
            ),
            "success",
            2,
        ),
        (
            refused(
                400,
                "document_parsing_exception",
                "value: 'no write index is defined'",
            ),
            "fallback",
            1,
        ),
        (
            json!({"first": {"status": 400, "error": "bad"}}).to_string(),
            "fallback",
            1,
        ),
        ("[1]".into(), "fallback", 0),
        ("{}\n{\"delete\":{}}".into(), "fallback", 0),
        ("{}".into(), "success", 1),
    ];
    let index = index();
    let run = run(&index, &cases.clone().map(|case| case.0));
    assert_eq!(run.statuses(), cases.clone().map(|case| case.1));
    let sent: Vec<_> = index.received().iter().flat_map(documents).collect();
    for (value, _, times) in cases {
        let line = value.replace(['\r', '\n'], "");
        assert_eq!(
            sent.iter().filter(|sent| sent.1 == line).count(),
            times,
            "{value}"
        );
    }
    assert_eq!(
        sent.iter().collect::<HashSet<_>>().len(),
        8,
        "a retry keeps its id"
    );
}

#[test]
fn a_request_that_is_too_large_is_halved() {
    let sized = |len| json!({"text": "x".repeat(len)}).to_string();
    let run = run(&index(), &[60_000, 60_000, 200_000, 1].map(sized));
    assert_eq!(
        run.statuses(),
        ["success", "success", "fallback", "success"]
    );
}

#[test]
fn a_400_for_the_whole_request_diverts_nothing() {
    let index = Mock::start(async |post| match post.index {
        0 => Err(StatusCode::BAD_REQUEST),
        _ => Ok(r#"{"items": [{"index": {"status": 200}}]}"#),
    });
    assert_eq!(run(&index, &["{}".into()]).statuses(), ["success"]);
}

#[test]
fn it_conforms() {
    let index = index();
    let sink = Example {
        binary: BINARY,
        env: &[
            ("BULK_URL", &index.url("/products/_bulk")),
            ("NO_PROXY", "*"),
        ],
    };
    sink.check("documents.jsonl", &[]);
}
