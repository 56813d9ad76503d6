//! Faults of an index or of the cluster, which divert nothing.

use serde_json::json;
use udsink::ResponseType::{Failure, Success};
use udsink_testkit::SearchNode;

use super::support::{assert_held, numbered, settle};
use crate::support::{send, sink};

#[tokio::main(flavor = "current_thread")]
pub(super) async fn a_wrong_url_holds_the_stream(node: &SearchNode) {
    let cases = [
        ("", "name an index"),
        ("/Upper", "correct the index's name"),
        ("/a/b/_bulk", "check the URL's path"),
        ("/a?pipelin=p", "unknown parameter"),
        ("/a?require_alias=true", "create the index"),
    ];
    let specs = &json!(vec![json!({"index": {"name": "Ada"}}); 20]);
    let check = async |(path, words)| {
        assert_held(&send(&sink(&node.url(path)), specs.clone()).await, words);
    };
    futures_util::future::join_all(cases.map(check)).await;
}

#[tokio::main(flavor = "current_thread")]
pub(super) async fn a_missing_routing_value_holds_the_stream(node: &SearchNode) {
    node.request(
        "PUT",
        "/routed",
        json!({"mappings": {"_routing": {"required": true}}}),
    );
    let specs = json!(vec![json!({"id": "Ada", "index": {}}); 20]);
    assert_held(
        &send(&sink(&node.url("/routed")), specs).await,
        "routing value",
    );
    let specs = json!([{"index": {}}, {"index": {}, "routing": "us"}]);
    settle(&sink(&node.url("/routed?routing=eu")), specs).await;
    assert_eq!(node.count("routed"), 2);
}

/// Deletes pass no pipeline, and their success must not make the documents look bad.
#[tokio::main(flavor = "current_thread")]
pub(super) async fn a_missing_pipeline_holds_the_stream(node: &SearchNode) {
    node.request("PUT", "/unpiped", json!({}));
    let specs = json!([{"id": "1", "index": {}}, {"id": "2"}, {"id": "3", "index": {}}]);
    let outcomes = send(&sink(&node.url("/unpiped?pipeline=absent")), specs).await;
    assert_eq!(outcomes.types(), [Failure, Success, Failure]);
    assert_held(&outcomes[..1], "create the ingest pipeline");
}

#[tokio::main(flavor = "current_thread")]
pub(super) async fn a_blocked_index_is_an_outage(node: &SearchNode, how: &str) {
    let sink = sink(&node.url(""));
    let other = format!("beside-{how}");
    let block = |is_blocked: bool| match (how, is_blocked) {
        ("closed", true) => node.request("POST", "/closed/_close", None),
        ("closed", false) => node.request("POST", "/closed/_open", None),
        _ => {
            let setting = json!({format!("index.blocks.{how}"): is_blocked});
            node.request("PUT", &format!("/{how}/_settings"), setting)
        }
    };
    settle(&sink, json!([numbered(how, 1)[0], numbered(&other, 1)[0]])).await;
    block(true);

    let both = [how, &other].map(|index| numbered(index, 100).as_array().unwrap().clone());
    let outcomes = send(&sink, both.concat().into()).await;
    let remedy = if how == "closed" {
        "open the index"
    } else {
        "lift the block"
    };
    assert_held(&outcomes[..100], remedy);
    assert_eq!(outcomes.types()[100..], [Success; 100]);

    block(false);
    assert_eq!(
        settle(&sink, numbered(how, 100)).await.types(),
        [Success; 100]
    );
    assert_eq!([how, &other].map(|index| node.count(index)), [100; 2]);
}

#[tokio::main(flavor = "current_thread")]
pub(super) async fn a_shard_limit_holds_the_stream(node: &SearchNode) {
    let limit = |shards: Option<u32>| {
        let setting = json!({"transient": {"cluster.max_shards_per_node": shards}});
        node.request("PUT", "/_cluster/settings", setting)
    };
    let sink = sink(&node.url(""));
    limit(Some(1));
    assert_held(
        &send(&sink, numbered("one-more", 500)).await,
        "limit on shards",
    );
    limit(None);
    assert_eq!(
        settle(&sink, numbered("one-more", 500)).await.types(),
        [Success; 500]
    );
}

#[tokio::main(flavor = "current_thread")]
pub(super) async fn an_unassigned_shard_holds_only_its_own_documents(node: &SearchNode) {
    let per_node = "index.routing.allocation.total_shards_per_node";
    let settings = json!({"number_of_shards": 2, "number_of_replicas": 0, per_node: 1});
    node.request(
        "PUT",
        "/half?wait_for_active_shards=0",
        json!({"settings": settings}),
    );
    let sink = sink(&node.url(""));
    let mut held = Vec::from_iter(send(&sink, numbered("half", 100)).await);
    held.retain(|outcome| outcome.response_type() != Success);
    assert!((1..100).contains(&held.len()), "{held:?}");
    assert_held(&held, "a shard is not active");

    node.request("PUT", "/half/_settings", json!({per_node: null}));
    let outcomes = settle(&sink, numbered("half", 100)).await;
    assert_eq!(outcomes.types(), [Success; 100]);
    assert_eq!(node.count("half"), 100);
}

#[tokio::main(flavor = "current_thread")]
pub(super) async fn an_append_only_index_needs_actions_with_no_id(node: &SearchNode) {
    let settings = json!({"settings": {"index.append_only.enabled": true}});
    node.request("PUT", "/appended", settings);
    let sink = sink(&node.url("/appended"));
    let outcomes = send(&sink, json!([{"id": "Ada", "index": {}}])).await;
    assert_held(&outcomes, "`BulkAction::no_id`");
    let outcomes = settle(&sink, json!([{"index": {}, "no_id": true}])).await;
    assert_eq!(outcomes.types(), [Success]);
    assert_eq!(node.count("appended"), 1);
}
