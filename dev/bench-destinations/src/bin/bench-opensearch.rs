//! `example-bulk` against a bare `_bulk` client, on a real OpenSearch: see docs/opensearch.md.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;
use udsink_testkit::SearchNode;

/// The server refreshes an index once a second, so a round must last several seconds to be fair.
const DOCUMENTS: usize = 300_000;
const ROUNDS: usize = 5;
const CONNECTIONS: usize = 4;
const DOCUMENTS_PER_REQUEST: usize = 500;

/// About 200 bytes.
fn document(number: usize) -> String {
    let words = ["green", "tea", "coffee", "roast", "fair", "trade", "leaf"];
    let text = Vec::from_iter((1..20).map(|word| words[number / word % words.len()]));
    let customer = format!("customer-{}", number % 5000);
    let cents = number * 7 % 10_000;
    json!({"order": number, "customer": customer, "cents": cents, "text": text.join(" ")})
        .to_string()
}

/// Its ids are as long and as scattered as fingerprints, so that the server has the same work.
fn request_body(first: usize) -> String {
    let lines = |number: usize| {
        let id = (number as u128 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
        let id = format!("{id:032x}{:032x}", id.reverse_bits());
        format!("{}\n{}\n", json!({"create": {"_id": id}}), document(number))
    };
    (first..first + DOCUMENTS_PER_REQUEST).map(lines).collect()
}

/// Posts ready-made bodies, and reads the replies without parsing them.
#[tokio::main(flavor = "current_thread")]
async fn time_bare_client(url: &str, bodies: Vec<String>) -> Duration {
    let client = reqwest::Client::builder().no_proxy().build();
    let client = client.expect("a client");
    let bodies = Arc::new(Mutex::new(bodies));
    let start = Instant::now();
    let mut connections = tokio::task::JoinSet::new();
    for _ in 0..CONNECTIONS {
        let (client, url, bodies) = (client.clone(), url.to_owned(), bodies.clone());
        let next = move || bodies.lock().expect("the bodies").pop();
        connections.spawn(async move {
            while let Some(body) = next() {
                let request = client.post(&url).body(body);
                let request = request.header("content-type", "application/x-ndjson");
                let reply = request.send().await.expect("a reply");
                reply.bytes().await.expect("the reply's body");
            }
        });
    }
    connections.join_all().await;
    start.elapsed()
}

fn main() {
    let node = SearchNode::start(&[]);
    let url = node.url("/orders/_bulk");
    let firsts = (0..DOCUMENTS).step_by(DOCUMENTS_PER_REQUEST);
    let bodies: Vec<_> = firsts.map(request_body).collect();
    let input = tempfile::NamedTempFile::new().expect("a temporary file");
    let line = |number| document(number) + "\n";
    std::fs::write(&input, String::from_iter((0..DOCUMENTS).map(line))).expect("the input");

    let in_a_new_index = |write: &dyn Fn() -> Duration| {
        node.request("PUT", "/orders", json!({}));
        let time = write();
        assert_eq!(node.count("orders"), DOCUMENTS);
        node.request("DELETE", "/orders", None);
        time
    };
    let env = [("BULK_URL", &*url), ("NO_PROXY", "*")];
    let bare = || time_bare_client(&url, bodies.clone());
    let sink = || bench_destinations::time_sink("example-bulk", &env, "lines", input.path());
    bench_destinations::compare(
        ROUNDS,
        DOCUMENTS,
        || in_a_new_index(&bare),
        || in_a_new_index(&sink),
    );
}
