//! What becomes of each document.

use serde_json::json;
use udsink::ResponseType::{FallBack, Success};
use udsink::testing;
use udsink_testkit::SearchNode;

use super::support::{assert_held, settle};
use crate::support::{send, sink};

#[tokio::main(flavor = "current_thread")]
pub(super) async fn repeats_and_stale_versions_count_as_stored(node: &SearchNode) {
    let specs = json!([
        {"id": "stale", "version": 5, "index": {"n": 1}},
        {"id": "stale", "version": 4, "index": {"n": 2}},
        {"id": "stale", "version": 3},
        {"id": "equal", "version": 5, "index": {"n": 3}},
        {"id": "equal", "version": 5, "index": {"n": 4}},
        {"id": "twice", "create": {"n": 5}},
        {"id": "twice", "create": {"n": 6}},
        {"id": "deleted", "version": 2},
        {"id": "deleted", "version": 1, "index": {"n": 7}},
        {"id": "never"},
        {"id": "never", "in": "no-such-index"},
    ]);
    let outcomes = settle(&sink(&node.url("/repeats")), specs).await;
    assert_eq!(outcomes.types(), [Success; 11]);
    let read = |id| node.request("GET", &format!("/repeats/_source/{id}"), None)["n"].clone();
    assert_eq!(["stale", "equal", "twice"].map(read), [1, 4, 5]);
    assert_eq!(node.count("repeats"), 3);
}

#[tokio::main(flavor = "current_thread")]
pub(super) async fn bad_documents_are_diverted(node: &SearchNode) {
    let fields = json!({"n": {"type": "long"}, "tag": {"type": "keyword"}});
    let mappings = json!({"mappings": {"dynamic": "strict", "properties": fields}});
    node.request("PUT", "/typed", mappings);
    let specs = json!([
        {"index": {"n": "Ada"}},
        {"index": {"unknown": 1}},
        {"index": {"tag": "x".repeat(40_000)}},
        {"index": {}, "in": "Upper Case"},
        {"index": {"n": 1}},
    ]);
    let outcomes = settle(&sink(&node.url("/typed")), specs).await;
    let kinds = Vec::from_iter(outcomes.iter().map(|it| it.reason_kind().unwrap_or("none")));
    assert_eq!(
        kinds,
        ["mapping", "mapping", "mapping", "index_name", "none"]
    );
    assert!(outcomes[0].reason().unwrap().contains("Ada"));
    assert_eq!(node.count("typed"), 1);
}

#[tokio::main(flavor = "current_thread")]
pub(super) async fn a_data_stream_takes_creates(node: &SearchNode) {
    let template = json!({"index_patterns": "stream", "data_stream": {}});
    node.request("PUT", "/_index_template/stream", template);
    let sink = sink(&node.url("/stream"));
    let event = json!({"@timestamp": 1});
    let create = json!({"id": "1", "create": event});
    let outcomes = settle(&sink, json!([create, create, {"create": {}}])).await;
    assert_eq!(outcomes.types(), [Success, Success, FallBack]);
    assert_eq!(node.count("stream"), 1);
    assert_held(
        &send(&sink, json!([{"index": event}])).await,
        "BulkAction::create",
    );
}

/// The server lists the answers for failed and dropped documents out of order.
#[tokio::main(flavor = "current_thread")]
pub(super) async fn a_pipeline_diverts_only_what_it_fails(node: &SearchNode) {
    let processors = json!({"processors": [
        {"fail": {"if": "ctx.n % 10 == 0", "message": "no {{n}}!"}},
        {"drop": {"if": "ctx.n % 10 == 1"}},
    ]});
    node.request("PUT", "/_ingest/pipeline/picky", processors);
    let rename = json!({"set": {"field": "_id", "value": "renamed-{{n}}"}});
    node.request(
        "PUT",
        "/_ingest/pipeline/rename",
        json!({"processors": [rename]}),
    );
    let settings = json!({"default_pipeline": "rename", "final_pipeline": "picky"});
    node.request("PUT", "/renamed", json!({"settings": settings}));

    for (index, query, no_id) in [
        ("piped", "?pipeline=picky", false),
        ("unnamed", "?pipeline=picky", true),
        ("renamed", "", false),
    ] {
        let specs = (0..50).map(|n| json!({"index": {"n": n}, "no_id": no_id}));
        let sink = sink(&node.url(&format!("/{index}{query}")));
        let outcomes = settle(&sink, specs.collect()).await;
        for (n, outcome) in outcomes.iter().enumerate() {
            if n % 10 == 0 {
                let reason = outcome.reason().unwrap_or_default();
                assert!(
                    reason.contains(&format!("no {n}!")),
                    "{index} {n} {outcome:?}"
                );
            } else {
                assert_eq!(outcome.response_type(), Success, "{index} {n}");
            }
        }
        assert_eq!(node.count(index), 40, "{index}");
    }
}

/// The server refuses every document of the request, each with the error of the bad one.
#[tokio::main(flavor = "current_thread")]
pub(super) async fn a_pipeline_that_cannot_parse_one_document_diverts_only_that(node: &SearchNode) {
    node.request(
        "PUT",
        "/_ingest/pipeline/idle",
        json!({"processors": [{"set": {"field": "seen", "value": 1}}]}),
    );
    node.request("PUT", "/unparsed", json!({}));
    let mut specs = [r#"{"index": {"n": 1}}"#; 250];
    specs[100] = r#"{"index": {"n": 1, "n": 2}}"#;
    let engine = testing::Engine::new(sink(&node.url("/unparsed?pipeline=idle")));
    let deliveries = engine.run(specs).await;
    assert_eq!(deliveries[100].fate, testing::Fate::Fallback);
    assert_eq!(node.count("unparsed"), 249);
}

#[tokio::main(flavor = "current_thread")]
pub(super) async fn a_document_that_contradicts_itself_is_diverted_though_it_comes_first(
    node: &SearchNode,
) {
    let keyword = json!({"type": "keyword", "index": false});
    node.request(
        "PUT",
        "/dynamic",
        json!({"mappings": {"properties": {"tag": keyword}}}),
    );
    let wide = serde_json::Map::from_iter((0..1100).map(|n| (format!("f{n}"), n.into())));
    let documents = [
        json!({"items": [{"size": 1}, {"size": 2.5}]}),
        json!({"labels": {"app": "a", "app.example/name": "b"}}),
        json!({"mixed": [{"a": {"b": 1}}, {"a": "text"}]}),
        json!({"a.".repeat(30) + "a": 1}),
        json!({"tag": "x".repeat(40_000)}),
        wide.into(),
    ];
    let specs = documents.map(|document| json!({"index": document}));
    let outcomes = settle(&sink(&node.url("/dynamic")), json!(specs)).await;
    for outcome in outcomes.iter() {
        assert_eq!(outcome.reason_kind(), Some("mapping"), "{outcome:?}");
    }
}

#[tokio::main(flavor = "current_thread")]
pub(super) async fn messages_that_differ_only_in_a_header_are_two_documents(node: &SearchNode) {
    let sale = testing::request(r#"{"create": {}}"#).id("same");
    let engine = testing::Engine::new(sink(&node.url("/sales")));
    for shop in ["north", "south", "north"] {
        engine.run([sale.clone().header("shop", shop)]).await;
    }
    assert_eq!(node.count("sales"), 2);
}

#[tokio::main(flavor = "current_thread")]
pub(super) async fn a_delete_that_may_have_missed_an_older_index_is_diverted(node: &SearchNode) {
    let alias = json!({"aliases": {"rolled": {"is_write_index": true}}});
    node.request("PUT", "/rolled-000001", alias);
    let by_alias = sink(&node.url("/rolled"));
    let before = json!([{"id": "old", "index": {}}, {"id": "never"}]);
    assert_eq!(settle(&by_alias, before).await.types(), [Success; 2]);

    node.request("POST", "/rolled/_rollover", None);
    let after = json!([{"id": "old"}, {"id": "new", "index": {}}, {"id": "new"}]);
    let outcomes = settle(&by_alias, after).await;
    assert_eq!(outcomes.types(), [FallBack, Success, Success]);
    assert_eq!(outcomes[0].reason_kind(), Some("rolled_over"));

    let by_name = sink(&node.url("/rolled-000002"));
    let deletes = json!([{"id": "old"}, {"id": "old", "in": "rolled-000001"}]);
    assert_eq!(settle(&by_name, deletes).await.types(), [Success; 2]);
    assert_eq!(node.count("rolled"), 0);
}
