//! `example-bulk` against a bare `_bulk` client, on a real OpenSearch: see docs/opensearch.md.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bench_destinations::{Writer, compare, time_sink};
use serde_json::json;
use tokio::task::JoinSet;
use udsink_testkit::SearchNode;

/// The server refreshes an index once a second, so a round must last several seconds to be fair.
const LOADS: [Load; 2] = [
    Load {
        documents: 300_000,
        words: 19,
    },
    Load {
        documents: 150_000,
        words: 170,
    },
];
const ROUNDS: usize = 9;
const CONNECTIONS: usize = 4;
/// The bare client's documents in a request, and the engine's default batch.
const BATCH: usize = 500;

struct Load {
    documents: usize,
    /// In each document.
    words: usize,
}

/// The bodies of requests that are sent together. All are answered before the next are sent.
type Step = Vec<String>;

impl Load {
    fn document(&self, number: usize) -> String {
        let words = ["green", "tea", "coffee", "roast", "fair", "trade", "leaf"];
        let text = Vec::from_iter((1..=self.words).map(|word| words[number / word % words.len()]));
        let customer = format!("customer-{}", number % 5000);
        let cents = number * 7 % 10_000;
        json!({"order": number, "customer": customer, "cents": cents, "text": text.join(" ")})
            .to_string()
    }

    /// Its ids are as long and as scattered as fingerprints, so that the server has the same work.
    fn body(&self, numbers: Range<usize>) -> String {
        let lines = |number: usize| {
            let id = (number as u128 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
            let id = format!("{id:032x}{:032x}", id.reverse_bits());
            let action = json!({"create": {"_id": id}});
            format!("{action}\n{}\n", self.document(number))
        };
        numbers.map(lines).collect()
    }

    /// A step for each batch, which is split into this many requests.
    fn steps(&self, requests: usize) -> Vec<Step> {
        let len = BATCH / requests;
        let step = |first| (first..first + BATCH).step_by(len);
        let step = |first| step(first).map(|at| self.body(at..at + len)).collect();
        (0..self.documents).step_by(BATCH).map(step).collect()
    }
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
    let input = tempfile::NamedTempFile::new().expect("a temporary file");
    let lines = String::from_iter((0..load.documents).map(|number| load.document(number) + "\n"));
    let size = lines.len() / load.documents;
    println!("{} documents of {size} bytes", load.documents);
    std::fs::write(&input, lines).expect("the input");

    let url = node.url("/orders/_bulk");
    let (whole, halves) = (load.steps(1), load.steps(2));
    let sink = |batch_size: usize| {
        let env = [("BULK_URL", &*url), ("NO_PROXY", "*")];
        let flags = ["--format", "lines", "--batch-size", &batch_size.to_string()];
        time_sink("example-bulk", &env, &flags, input.path())
    };
    let writers: [Writer<'_>; 4] = [
        ("bare client", &|| {
            time_bare_client(&url, whole.clone(), CONNECTIONS)
        }),
        ("bare, batch by batch", &|| {
            time_bare_client(&url, halves.clone(), 1)
        }),
        ("sink", &|| sink(BATCH)),
        ("sink, batches of 2,000", &|| sink(BATCH * CONNECTIONS)),
    ];
    compare(ROUNDS, load.documents, &writers, |write| {
        node.request("PUT", "/orders", json!({}));
        let time = write();
        assert_eq!(node.count("orders"), load.documents);
        node.request("DELETE", "/orders", None);
        time
    });
}

fn main() {
    let node = SearchNode::start(&[]);
    LOADS.iter().for_each(|load| measure(&node, load));
}
