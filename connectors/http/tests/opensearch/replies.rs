//! Replies that a real server gives only by chance, or that only Elasticsearch gives.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::http::StatusCode;
use serde_json::{Value, json};
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::connector::describe;
use udsink::sinks::{BulkAction, OpenSearch};
use udsink::{Batch, BoxError, ErrorClass, Item, Retry, Sinker, testing};
use udsink_testkit::Mock;

use crate::support::{action, actions, index, refusal, send, sink};

/// Hands a batch back to the engine soon, where the default would hold it for 10 s.
fn impatient(server: &Mock) -> impl Sinker + Send + Sync + use<> {
    let sink = OpenSearch::new(server.url("/tea")).actions(action);
    let retry = Retry::default().hold_limit(Duration::from_millis(200));
    sink.unwrap().retry(retry)
}

/// The error for one document that gets this answer.
async fn error_of(answer: &Value) -> BoxError {
    let server = index(|_, document| document["answer"].clone());
    let client = OpenSearch::new(server.url("/tea")).client().unwrap();
    let action = BulkAction::index(json!({"answer": answer}).to_string());
    let batch = Batch::new([Item::new(action, testing::request(""))]).unwrap();
    match client.bulk(batch).await {
        Ok(mut results) => results.remove(0).unwrap_err(),
        Err(error) => error,
    }
}

#[tokio::test]
async fn an_unknown_error_is_suspected_and_no_failure_quotes_the_document() {
    use ErrorClass::{Failed, Poison, Suspected, Throttled};

    let quoted = "Ada: Document contains at least one immense term";
    for (answer, expected) in [
        (refusal(400, "document_parsing_exception", "Ada"), Poison),
        (refusal(400, "an_exception_of_the_future", "Ada"), Suspected),
        (refusal(500, "fail_processor_exception", "Ada"), Suspected),
        (
            refusal(400, "illegal_argument_exception", quoted),
            Suspected,
        ),
        (
            refusal(409, "version_conflict_engine_exception", "Ada"),
            Suspected,
        ),
        (json!({"status": 400, "error": "Ada"}), Suspected),
        (json!({"status": 200, "error": {"type": "odd"}}), Suspected),
        (json!({"status": 404, "result": "not_found"}), Suspected),
        (refusal(403, "security_exception", "Ada"), Throttled),
        (refusal(403, "authorization_exception", "Ada"), Throttled),
        (refusal(400, "routing_missing_exception", "Ada"), Throttled),
        (
            refusal(429, "es_rejected_execution_exception", "Ada"),
            Throttled,
        ),
        (json!({"status": "Ada"}), Failed),
    ] {
        let error = error_of(&answer).await;
        assert_eq!(ErrorClass::of(&*error), expected, "{answer}");
        let is_for_dead_letter = matches!(expected, Poison | Suspected);
        assert!(is_for_dead_letter || !describe(&*error).contains("Ada"));
    }
}

#[tokio::test]
async fn an_index_that_takes_no_id_names_the_remedy_and_diverts_nothing() {
    let serverless = "Document ID is not supported in create/index operation request";
    let reason = "_id must be unset or set to [a] but was [b] because [m] is in time_series mode";
    let mut time_series = refusal(400, "document_parsing_exception", "[1:9] failed to parse");
    time_series["error"]["caused_by"] =
        json!({"type": "illegal_argument_exception", "reason": reason});
    for answer in [
        refusal(400, "illegal_argument_exception", serverless),
        time_series,
    ] {
        let server = index(move |metadata, _| match metadata.get("_id") {
            Some(_) => answer.clone(),
            None => json!({"status": 201}),
        });
        let specs = json!([{"create": {}}, {"create": {}, "no_id": true}]);
        let outcomes = send(&impatient(&server), specs).await;
        assert_eq!(outcomes.types(), [Failure, Success]);
        let error = outcomes[0].error().unwrap();
        assert!(error.contains("takes no `_id`") && error.contains("`BulkAction::no_id`"));
    }
}

#[tokio::test]
async fn a_document_in_the_failure_store_is_poison() {
    let server = Mock::start(async |post| {
        let mut answer = json!({"_index": ".fs-logs-000001", "_id": "new", "status": 201});
        if post.uri.query().unwrap().contains("items.*.failure_store") {
            answer["failure_store"] = "used".into();
        }
        json!({"items": [{"create": answer}]}).to_string()
    });
    let outcomes = send(&sink(&server.url("/logs")), json!([{"create": {}}])).await;
    assert_eq!(outcomes[0].reason_kind(), Some("failure_store"));
    assert!(outcomes[0].reason().unwrap().contains(".fs-logs-000001"));
}

#[tokio::test]
async fn a_server_that_is_short_of_memory_gets_smaller_requests() {
    let breaker = ("circuit_breaking_exception", "[parent] Data too large");
    let pressure = (
        "es_rejected_execution_exception",
        "rejected execution of coordinating operation [coordinating_and_primary_bytes=0]",
    );
    for (name, reason) in [breaker, pressure] {
        for is_by_item in [false, true] {
            let server = Mock::start(async move |post| {
                let actions = actions(&post);
                let mut answer = json!({"status": 201});
                if actions.len() > 10 {
                    answer = refusal(429, name, reason);
                    if !is_by_item {
                        return (StatusCode::TOO_MANY_REQUESTS, answer.to_string());
                    }
                }
                let items = vec![json!({"index": answer}); actions.len()];
                (StatusCode::OK, json!({"items": items}).to_string())
            });
            let specs = json!(vec![json!({"index": {}}); 40]);
            let outcomes = send(&sink(&server.url("/tea")), specs).await;
            assert_eq!(outcomes.types(), [Success; 40], "{name} {is_by_item}");
        }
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
    let server = index(move |_, _| {
        if is_full.swap(false, Ordering::SeqCst) {
            refusal(429, "rejected_execution_exception", "the queue is full")
        } else {
            json!({"status": 200})
        }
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
