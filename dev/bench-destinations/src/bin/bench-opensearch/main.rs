//! `example-bulk` at several batch sizes against a bare `_bulk` client, on a real OpenSearch.
//!
//! Usage: `bench-opensearch [ROUNDS [logs|orders]]`, with `OPENSEARCH_PREFIX` naming a conda
//! environment that has `opensearch`.

mod loads;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bench_destinations::{Writer, compare, time_sink_in_batches};
use serde_json::json;
use tokio::task::JoinSet;
use udsink_testkit::SearchNode;

use self::loads::{LOADS, Load};

const ROUNDS: usize = 15;
const CONNECTIONS: usize = 4;
/// The bare client's documents in a request.
const REQUEST_LEN: usize = 500;

/// Its id is as long and as scattered as an `Identity`, so that the server has the same work.
fn action((number, document): (usize, &String)) -> String {
    let id = (number as u128 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
    let id = format!("{id:032x}{:032x}", id.reverse_bits());
    format!("{}\n{document}\n", json!({"create": {"_id": id}}))
}

/// Posts ready-made bodies, and reads the replies without parsing them.
#[tokio::main(flavor = "current_thread")]
async fn time_bare_client(url: &str, bodies: Vec<String>) -> Duration {
    let client = reqwest::Client::builder().no_proxy().build();
    let client = client.expect("a client");
    let bodies = Arc::new(Mutex::new(bodies));
    let start = Instant::now();
    let mut senders = JoinSet::new();
    for _ in 0..CONNECTIONS {
        let client = client.clone();
        let url = url.to_owned();
        let bodies = bodies.clone();
        let next = move || bodies.lock().expect("the bodies").pop();
        senders.spawn(async move {
            while let Some(body) = next() {
                post(client.post(&url).body(body)).await;
            }
        });
    }
    senders.join_all().await;
    start.elapsed()
}

async fn post(request: reqwest::RequestBuilder) {
    let request = request.header("content-type", "application/x-ndjson");
    let reply = request.send().await.expect("a reply");
    reply.bytes().await.expect("the reply's body");
}

fn measure(node: &SearchNode, load: &Load, rounds: usize) {
    let document = |number| (load.document)(number).to_string();
    let documents = Vec::from_iter((0..load.len).map(document));
    let size = documents.iter().map(String::len).sum::<usize>() / load.len;
    println!("{} {} of {size} bytes", load.len, load.name);
    let input = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&input, documents.join("\n")).expect("the input");
    let actions = Vec::from_iter(documents.iter().enumerate().map(action));
    let bodies = Vec::from_iter(actions.chunks(REQUEST_LEN).map(<[_]>::concat));

    let url = node.url("/bench/_bulk");
    let env = [("BULK_URL", &*url), ("NO_PROXY", "*")];
    let bare = || time_bare_client(&url, bodies.clone());
    let sink = |size| time_sink_in_batches("example-bulk", &env, "lines", input.path(), size);
    let writers: [Writer<'_>; 4] = [
        ("bare client", &bare),
        ("batches of 500", &|| sink(500)),
        ("batches of 2,000", &|| sink(2000)),
        ("batches of 5,000", &|| sink(5000)),
    ];
    compare(rounds, load.len, &writers, |write| {
        node.request("PUT", "/bench", json!({}));
        let time = write();
        assert_eq!(node.count("bench"), load.len);
        node.request("DELETE", "/bench", None);
        time
    });
}

fn main() {
    let mut args = std::env::args().skip(1);
    let rounds = args.next().map(|rounds| rounds.parse().expect("a number"));
    let name = args.next();
    // reqwest wants a provider of TLS, even for plain HTTP.
    #[allow(deprecated, reason = "it is never used")]
    let provider = rustls::crypto::ring::default_provider();
    provider.install_default().expect("the first provider");

    let node = SearchNode::start(&[]);
    for load in &LOADS {
        if name.as_ref().is_none_or(|name| name == load.name) {
            measure(&node, load, rounds.unwrap_or(ROUNDS));
        }
    }
}
