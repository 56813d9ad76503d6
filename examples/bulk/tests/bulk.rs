//! The `opensearch` tests of connectors/http also run this example against a real server.

use serde_json::json;
use udsink_testkit::{Example, Mock};

#[test]
fn it_conforms_and_keeps_the_query() {
    let index = Mock::start(async |post| {
        let items = vec![json!({"create": {"status": 201}}); post.text().lines().count() / 2];
        json!({"items": items}).to_string()
    });
    let url = index.url("/products/_bulk?pipeline=enrich");
    let sink = Example {
        binary: env!("CARGO_BIN_EXE_example-bulk"),
        env: &[("BULK_URL", &url), ("NO_PROXY", "*")],
    };
    assert_eq!(sink.run("documents.jsonl", &[]).statuses(), ["success"; 3]);
    let uri = index.received()[0].uri.to_string();
    assert!(uri.starts_with("/products/_bulk?pipeline=enrich&"), "{uri}");
    sink.check("documents.jsonl", &[]);
}
