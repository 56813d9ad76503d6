//! Replies whose answers are out of order, as an ingest pipeline leaves them.

use serde_json::{Value, json};
use udsink::ResponseType::{FallBack, Success};
use udsink_testkit::Mock;

use crate::support::{actions, refusal, send, sink};

/// Answers as each document's `fate` says. It reverses the answers whose fate is in `moved`, and
/// gives a document that has a `new_id` that id.
fn pipeline(moved: &'static [&str]) -> Mock {
    Mock::start(async move |post| {
        let mut items = Vec::new();
        let mut places = Vec::new();
        for (metadata, document) in actions(&post) {
            let fate = document["fate"].as_str().unwrap();
            let mut answer = match fate {
                "store" => json!({"status": 201, "result": "created"}),
                "drop" => json!({"status": 200, "result": "noop"}),
                "fail" => refusal(500, "fail_processor_exception", &document.to_string()),
                _ => refusal(400, "mapper_parsing_exception", &document.to_string()),
            };
            answer["_id"] = document.get("new_id").unwrap_or(&metadata["_id"]).clone();
            if moved.contains(&fate) {
                places.push(items.len());
            }
            items.push(json!({"index": answer}));
        }
        while let [first, .., last] = places[..] {
            items.swap(first, last);
            places = places[1..places.len() - 1].to_vec();
        }
        json!({"items": items}).to_string()
    })
}

const FATES: [&str; 7] = ["store", "fail", "fail", "drop", "misfit", "drop", "store"];

/// Sends a document for each of `FATES`, and checks that each got its own answer.
async fn check(server: &Mock, spec: impl Fn(usize, Value) -> Value) {
    let documents = FATES.iter().enumerate();
    let specs = documents.map(|(n, fate)| spec(n, json!({"fate": fate, "n": n})));
    let outcomes = send(&sink(&server.url("/tea")), specs.collect()).await;
    for (n, fate) in FATES.into_iter().enumerate() {
        if let "store" | "drop" = fate {
            assert_eq!(outcomes[n].response_type(), Success, "{n}: {outcomes:?}");
        } else {
            assert_eq!(outcomes[n].response_type(), FallBack, "{n}: {outcomes:?}");
            let reason = outcomes[n].reason().unwrap();
            assert!(reason.contains(&format!(r#"n\":{n}"#)), "{n}: {reason}");
        }
    }
}

fn stored_documents(server: &Mock) -> usize {
    server.bodies().concat().matches("store").count()
}

#[tokio::test]
async fn only_the_documents_in_doubt_are_sent_again() {
    let with_ids = pipeline(&["fail", "drop"]);
    check(&with_ids, |_, document| json!({"index": document})).await;
    assert_eq!(stored_documents(&with_ids), 2);

    let without = pipeline(&["fail", "drop"]);
    check(
        &without,
        |_, document| json!({"create": document, "no_id": true}),
    )
    .await;
    assert_eq!(stored_documents(&without), 2);
}

#[tokio::test]
async fn no_place_is_trusted_under_another_id() {
    check(&pipeline(&FATES), |n, mut document| {
        document["new_id"] = format!("renamed-{n}").into();
        json!({"index": document})
    })
    .await;
}

/// The pipeline swaps the two ids, so each swapped answer has the id of the action in its place.
#[tokio::test]
async fn an_id_does_not_prove_that_a_document_was_dropped() {
    let server = pipeline(&["fail", "drop"]);
    let specs = json!([
        {"id": "a", "index": {"fate": "fail", "new_id": "b"}},
        {"id": "b", "index": {"fate": "drop", "new_id": "a"}},
        {"id": "c", "index": {"fate": "store"}},
    ]);
    let outcomes = send(&sink(&server.url("/tea")), specs).await;
    assert_eq!(outcomes.types(), [FallBack, Success, Success]);
}

#[tokio::test]
async fn a_pipeline_that_renames_and_drops_costs_no_second_request() {
    let server = pipeline(&[]);
    let spec = |fate| json!({"index": {"fate": fate, "new_id": "renamed"}});
    let specs = json!(["store", "drop", "store"].map(spec));
    let outcomes = send(&sink(&server.url("/tea")), specs).await;
    assert_eq!(outcomes.types(), [Success; 3]);
    assert_eq!(server.received().len(), 1);
}
