//! What the sink sends.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::Barrier;
use udsink::ResponseType::{FallBack, Success};
use udsink::sinks::{BulkAction, Http, OpenSearch};
use udsink::{Datum, testing};
use udsink_testkit::Mock;

use crate::support::{action, actions, healthy, send, sink};

#[tokio::test]
async fn the_url_ends_in_bulk_and_keeps_its_query() {
    for (given, sent) in [
        ("", "/_bulk?"),
        ("/", "/_bulk?"),
        ("/tea", "/tea/_bulk?"),
        ("/search/tea/_bulk/", "/search/tea/_bulk?"),
        ("/tea_bulk", "/tea_bulk/_bulk?"),
        (
            "/_bulk?refresh&routing=a%26b+c",
            "/_bulk?refresh&routing=a%26b+c&",
        ),
        (
            "/_bulk?filter_path=errors&pipeline=p&format=yaml",
            "/_bulk?pipeline=p&",
        ),
    ] {
        let server = healthy();
        send(&sink(&server.url(given)), json!([{"index": {}}])).await;
        let uri = server.received()[0].uri.to_string();
        assert_eq!(uri.split_once("filter_path=").unwrap().0, sent);
    }
}

#[tokio::test]
async fn an_action_is_written_as_the_api_wants_it() {
    let server = healthy();
    let http = Http::new(server.url("/tea")).bearer_auth("token");
    let sink = OpenSearch::from(http).actions(action).unwrap();
    let specs = [
        "{\"in\": \"a\", \"id\": \"\\\"}}\\n\", \"index\": {\r\n\"n\":12345678901234567890123\n}}",
        r#"{"in": "a", "id": "2", "routing": "eu", "version": 7}"#,
        r#"{"in": "a", "id": "3", "create": {}}"#,
    ];
    assert_eq!(testing::send(&sink, specs).await.types(), [Success; 3]);
    let body = r#"{"index":{"_index":"a","_id":"\"}}\n"}}
{"n":12345678901234567890123}
{"delete":{"_index":"a","_id":"2","routing":"eu","version":7,"version_type":"external_gte"}}
{"create":{"_index":"a","_id":"3"}}
{}
"#;
    assert_eq!(server.bodies(), [body]);
    let post = &server.received()[0];
    assert_eq!(post.header("content-type"), Some("application/x-ndjson"));
    assert_eq!(post.header("authorization"), Some("Bearer token"));
}

#[tokio::test]
async fn the_default_id_is_the_identity_and_can_be_left_out() {
    let server = healthy();
    let sale = testing::request(r#"{"index": {}}"#).id("same");
    let north = sale.clone().header("shop", "north");
    let south = sale.header("shop", "south");
    let ids = [&north, &south].map(|request| Datum::from(request.clone()).identity().to_string());
    let without = testing::request(r#"{"create": {}, "no_id": true}"#);
    testing::send(&sink(&server.url("/tea")), [north, south, without]).await;

    let sent = actions(&server.received()[0]);
    assert_ne!(ids[0], ids[1]);
    assert_eq!(sent[0].0, json!({"_id": ids[0]}));
    assert_eq!(sent[1].0, json!({"_id": ids[1]}));
    assert_eq!(sent[2].0, json!({}));
}

#[tokio::test]
async fn the_server_is_told_to_give_up_before_the_sink_does() {
    for (query, seconds, expected) in [
        ("", 30, "timeout=5000ms"),
        ("", 3, "timeout=1000ms"),
        ("?timeout=20s", 30, "timeout=20s"),
    ] {
        let server = healthy();
        let http = Http::new(server.url(query)).timeout(Duration::from_secs(seconds));
        let sink = OpenSearch::from(http).actions(action).unwrap();
        send(&sink, json!([{"index": {}}])).await;
        let post = &server.received()[0];
        let pairs = post.uri.query().unwrap().split('&');
        let timeouts = Vec::from_iter(pairs.filter(|pair| pair.starts_with("timeout")));
        assert_eq!(timeouts, [expected]);
    }
}

#[tokio::test]
async fn an_action_that_would_break_the_request_is_not_sent() {
    let server = healthy();
    let specs = json!([
        {"index": {}, "id": ""},
        {"index": {}, "id": "é".repeat(257)},
        {"no_id": true},
        {"index": {}, "no_id": true, "version": 1},
        {"index": {}, "version": 1u64 << 63},
        {"create": {}, "version": 1},
        {"index": {}, "in": "<logs-{now/d}>"},
        {"index": {}, "in": "x".repeat(256)},
        {"index": [1]},
    ]);
    let outcomes = send(&sink(&server.url("/tea")), specs).await;
    let kinds = Vec::from_iter(outcomes.iter().filter_map(|outcome| outcome.reason_kind()));
    assert_eq!(kinds[..4], ["id"; 4]);
    assert_eq!(kinds[4..6], ["version"; 2]);
    assert_eq!(kinds[6..], ["index_name", "index_name", "not_an_object"]);

    let search = OpenSearch::new(server.url("/tea"));
    let raw = search.actions(|datum| Ok(BulkAction::index(datum.value())));
    let values = [
        &b"{}\n{\"delete\":{\"_id\":\"1\"}}"[..],
        b"",
        b"{\"a\":\"\xff\"}",
    ];
    let outcomes = testing::send(&raw.unwrap(), values).await;
    assert_eq!(outcomes.types(), [FallBack; 3]);
    assert!(server.received().is_empty());
}

#[tokio::test]
async fn a_full_batch_goes_as_two_requests_at_once_whatever_its_keys() {
    let both = Arc::new(Barrier::new(2));
    let server = Mock::start(async move |post| {
        both.wait().await;
        json!({"items": vec![json!({"index": {"status": 201}}); actions(&post).len()]}).to_string()
    });
    let requests = (0..500).map(|_| testing::request(r#"{"index": {}}"#).keys(["same"]));
    let outcomes = testing::send(&sink(&server.url("/tea")), requests).await;
    assert_eq!(outcomes.types(), [Success; 500]);
    assert_eq!(server.received().len(), 2);
}
