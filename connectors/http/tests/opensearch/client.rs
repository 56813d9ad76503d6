//! `SearchClient`, as a handler of the user's own calls it.

use axum::http::StatusCode;
use serde_json::json;
use udsink::sinks::{BulkAction, Method, OpenSearch, Written};
use udsink::{Batch, ErrorClass, Item, Poison, testing};
use udsink_testkit::Mock;

use crate::support::{index, refusal};

#[tokio::test]
async fn each_action_gets_its_result_and_a_bad_one_is_not_sent() {
    let server = index(|metadata, _| match metadata["_id"].as_str() {
        Some("new") => json!({"status": 201}),
        _ => {
            let reason = "[current version [1]]: version conflict, current version [9] is higher";
            refusal(409, "version_conflict_engine_exception", reason)
        }
    });
    let client = OpenSearch::new(server.url("/tea?pipeline=p")).client();
    let actions = ["old", "", "new"].map(|id| BulkAction::index("{}").id(id).version(3));
    let items = actions.map(|action| Item::new(action, testing::request("")));
    let results = client.unwrap().bulk(Batch::new(items).unwrap()).await;

    let [Ok(old), Err(bad), Ok(new)] = &results.unwrap()[..] else {
        panic!("other results")
    };
    assert_eq!(*old, Written::Outdated { current: Some(9) });
    assert_eq!(Poison::kind_in(&**bad), Some("id"));
    assert_eq!(*new, Written::Stored);
    let post = &server.received()[0];
    assert_eq!(post.text().lines().count(), 4);
    assert!(post.uri.to_string().starts_with("/tea/_bulk?pipeline=p&"));
}

#[tokio::test]
async fn another_request_has_no_query_and_may_find_nothing() {
    let server = Mock::start(async |post| match post.uri.to_string().as_str() {
        "/search/tea/_mapping" => StatusCode::NOT_FOUND,
        "/search/secret" => StatusCode::FORBIDDEN,
        _ => StatusCode::TOO_MANY_REQUESTS,
    });
    let client = OpenSearch::new(server.url("/search/_bulk?pipeline=p")).client();
    let client = client.unwrap();
    let reply = client
        .request(Method::GET, &["tea", "_mapping"], None)
        .await;
    assert_eq!(reply.unwrap().status(), 404);
    let reply = client.request(Method::GET, &["secret"], None).await;
    assert_eq!(reply.unwrap().status(), 403);
    let error = client.request(Method::GET, &[], None).await.unwrap_err();
    assert_eq!(ErrorClass::of(&*error), ErrorClass::Throttled);
}
