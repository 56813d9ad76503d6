//! `example-bulk` against a bare `_bulk` client, on a real OpenSearch: see docs/opensearch.md.

mod loads;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bench_destinations::{Writer, compare, time_sink};
use serde_json::json;
use tokio::task::JoinSet;
use udsink_testkit::SearchNode;

use self::loads::{LOADS, Load};

const ROUNDS: usize = 15;
const CONNECTIONS: usize = 4;
/// The bare client's documents in a request, and the engine's default batch.
const BATCH: usize = 500;

/// The bodies of requests that are sent together. All are answered before the next are sent.
type Step = Vec<String>;

/// Its id is as long and as scattered as a fingerprint, so that the server has the same work.
fn action((number, document): (usize, &String)) -> String {
    let id = (number as u128 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
    let id = format!("{id:032x}{:032x}", id.reverse_bits());
    format!("{}\n{document}\n", json!({"create": {"_id": id}}))
}

/// A step for each batch, which is split into this many requests.
fn steps(actions: &[String], requests: usize) -> Vec<Step> {
    let step = |batch: &[String]| batch.chunks(BATCH / requests).map(<[_]>::concat).collect();
    actions.chunks(BATCH).map(step).collect()
}

/// Posts ready-made bodies, and reads the replies without parsing them.
#[tokio::main(flavor = "current_thread")]
async fn time_bare_client(url: &str, steps: Vec<Step>, steps_at_once: usize) -> Duration {
    let client = reqwest::Client::builder().no_proxy().build();
    let client = client.expect("a client");
    let steps = Arc::new(Mutex::new(steps));
    let start = Instant::now();
    let mut senders = JoinSet::new();
    for _ in 0..steps_at_once {
        let (client, url, steps) = (client.clone(), url.to_owned(), steps.clone());
        let next = move || steps.lock().expect("the steps").pop();
        senders.spawn(async move {
            while let Some(step) = next() {
                let posts = step.into_iter().map(|it| post(client.post(&url).body(it)));
                JoinSet::from_iter(posts).join_all().await;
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

fn measure(node: &SearchNode, load: &Load) {
    let document = |number| (load.document)(number).to_string();
    let documents = Vec::from_iter((0..load.len).map(document));
    let size = documents.iter().map(String::len).sum::<usize>() / load.len;
    println!("{} {} of {size} bytes", load.len, load.name);
    let input = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&input, documents.join("\n")).expect("the input");
    let actions = Vec::from_iter(documents.iter().enumerate().map(action));
    let (whole, halves) = (steps(&actions, 1), steps(&actions, 2));

    let url = node.url("/bench/_bulk");
    let env = [("BULK_URL", &*url), ("NO_PROXY", "*")];
    let bare = || time_bare_client(&url, whole.clone(), CONNECTIONS);
    let by_batch = || time_bare_client(&url, halves.clone(), 1);
    let sink = || time_sink("example-bulk", &env, "lines", input.path());
    let writers: [Writer<'_>; 3] = [
        ("bare client", &bare),
        ("bare, batch by batch", &by_batch),
        ("sink", &sink),
    ];
    compare(ROUNDS, load.len, &writers, |write| {
        node.request("PUT", "/bench", json!({}));
        let time = write();
        assert_eq!(node.count("bench"), load.len);
        node.request("DELETE", "/bench", None);
        time
    });
}

fn main() {
    let node = SearchNode::start(&[]);
    LOADS.iter().for_each(|load| measure(&node, load));
}
