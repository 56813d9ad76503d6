//! Replies that a real server gives only by chance, or that only Elasticsearch gives.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::http::StatusCode;
use serde_json::{Value, json};
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::sinks::OpenSearch;
use udsink::{Retry, Sinker};
use udsink_testkit::Mock;

use crate::support::{action, actions, index, refusal, send, sink};

/// Hands a batch back to the engine soon, where the default would hold it for 10 s.
fn impatient(server: &Mock) -> impl Sinker + Send + Sync + use<> {
    let sink = OpenSearch::new(server.url("/tea")).actions(action);
    let retry = Retry::default().hold_limit(Duration::from_millis(200));
    sink.unwrap().retry(retry)
}

#[tokio::test]
async fn only_an_error_about_the_document_is_poison_and_no_failure_quotes_it() {
    let server = index(|_, document| document["answer"].clone());
    let conflict = "version_conflict_engine_exception";
    for (answer, expected) in [
        (refusal(400, "document_parsing_exception", "Ada"), FallBack),
        (refusal(400, "an_exception_of_the_future", "Ada"), Failure),
        (
            refusal(
                400,
                "illegal_argument_exception",
                "Ada: Document contains at least one immense term",
            ),
            Failure,
        ),
        (refusal(403, "security_exception", "Ada"), Failure),
        (refusal(409, conflict, "Ada"), Failure),
        (
            refusal(429, "es_rejected_execution_exception", "Ada"),
            Failure,
        ),
        (json!({"status": 400, "error": "Ada"}), Failure),
        (json!({"status": 200, "error": {"type": "odd"}}), Failure),
        (json!({"status": 404, "result": "not_found"}), Failure),
        (json!({"status": "Ada"}), Failure),
    ] {
        let outcomes = send(&impatient(&server), json!([{"index": {"answer": answer}}])).await;
        assert_eq!(outcomes.types(), [expected], "{answer}");
        assert!(
            !outcomes[0].error().unwrap_or("").contains("Ada"),
            "{outcomes:?}"
        );
    }
}

#[tokio::test]
async fn a_reply_that_is_not_from_the_bulk_api_stores_and_diverts_nothing() {
    for (status, body) in [
        (StatusCode::OK, "<html>Sign in</html>"),
        (StatusCode::OK, r#"{"errors": false}"#),
        (StatusCode::OK, r#"{"items": []}"#),
        (StatusCode::BAD_REQUEST, r#"{"error": "no handler found"}"#),
        (StatusCode::NOT_FOUND, ""),
    ] {
        let server = Mock::start(async move |_| (status, body));
        let outcomes = send(&impatient(&server), json!([{"index": {}}])).await;
        let error = outcomes[0].error().unwrap();
        assert!(error.contains("check the URL"), "{error}");
    }
}

#[tokio::test]
async fn a_reason_may_quote_half_of_a_surrogate_pair() {
    let error = r#"{"type": "mapper_parsing_exception", "reason": "value '\uD83D'"}"#;
    let reply = format!(r#"{{"items": [{{"index": {{"status": 400, "error": {error}}}}}]}}"#);
    let server = Mock::start(async move |_| reply);
    let outcomes = send(&sink(&server.url("/tea")), json!([{"index": {}}])).await;
    assert_eq!(outcomes[0].reason_kind(), Some("mapping"));
}

#[tokio::test]
async fn a_request_that_is_too_large_is_halved() {
    let server = Mock::start(async |post| match post.body.len() {
        100_000.. => Err(StatusCode::PAYLOAD_TOO_LARGE),
        _ => {
            let items = vec![json!({"index": {"status": 201}}); actions(&post).len()];
            Ok(json!({"items": items}).to_string())
        }
    });
    let specs = [60_000, 60_000, 200_000, 1].map(|len| json!({"index": {"x": "x".repeat(len)}}));
    let outcomes = send(&sink(&server.url("/tea")), json!(specs)).await;
    assert_eq!(outcomes.types(), [Success, Success, FallBack, Success]);
}

#[tokio::test]
async fn a_retry_does_not_overtake_a_later_write_to_its_id() {
    let is_full = Arc::new(AtomicBool::new(true));
    let server = index(move |_, _| match is_full.swap(false, Ordering::SeqCst) {
        true => refusal(429, "rejected_execution_exception", "the queue is full"),
        false => json!({"status": 200}),
    });
    let specs = json!([{"id": "1", "index": {}}, {"id": "1"}, {"id": "2", "index": {}}]);
    assert_eq!(
        send(&sink(&server.url("/tea")), specs).await.types(),
        [Success; 3]
    );
    let sent = Vec::from_iter(server.received().iter().flat_map(actions));
    let documents = |id| {
        let of_id = sent.iter().filter(|action| action.0["_id"] == id);
        Vec::from_iter(of_id.map(|action| action.1.clone()))
    };
    assert!(documents("1").ends_with(&[json!({}), Value::Null]));
    assert_eq!((documents("1").len(), documents("2").len()), (4, 1));
}

/// The worst that an ingest pipeline does: every answer is in another's place.
#[tokio::test]
async fn answers_are_found_by_id() {
    let server = Mock::start(async |post| {
        let item = |(metadata, document): (Value, Value)| {
            let mut answer = match document["is_bad"] == true {
                true => refusal(400, "mapper_parsing_exception", "bad"),
                false => json!({"status": 200, "result": "noop"}),
            };
            answer["_id"] = metadata["_id"].clone();
            json!({"index": answer})
        };
        json!({"items": Vec::from_iter(actions(&post).into_iter().rev().map(item))}).to_string()
    });
    for second_id in ["2", "1"] {
        let specs = json!([{"id": "1", "index": {"is_bad": true}}, {"id": second_id, "index": {}}]);
        let outcomes = send(&sink(&server.url("/tea")), specs).await;
        assert_eq!(outcomes.types(), [FallBack, Success]);
    }
}
