use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode};
use udsink_testkit::{Example, Run};

const BINARY: &str = env!("CARGO_BIN_EXE_example-webhook");

#[derive(Clone)]
struct Post {
    body: Bytes,
    key: String,
}

/// Answers the first post of a body that starts with a status with that status, and never answers
/// the first of `hang`. All else gets 204.
struct Webhook {
    url: String,
    posts: Arc<Mutex<Vec<Post>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Webhook {
    fn start() -> Self {
        let posts = Arc::<Mutex<Vec<Post>>>::default();
        let log = posts.clone();
        let answer = move |headers: HeaderMap, body: Bytes| async move {
            let key = headers["idempotency-key"].to_str().unwrap().to_owned();
            let is_first = {
                let mut posts = log.lock().unwrap();
                let is_first = posts.iter().all(|post| post.body != body);
                posts.push(Post {
                    body: body.clone(),
                    key,
                });
                is_first
            };
            if is_first && body == "hang" {
                std::future::pending::<()>().await;
            }
            let status = StatusCode::from_bytes(&body).ok().filter(|_| is_first);
            (
                status.unwrap_or(StatusCode::NO_CONTENT),
                [("location", "/")],
            )
        };
        let app = axum::Router::new()
            .fallback(answer)
            .layer(DefaultBodyLimit::disable());
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, app).into_future());
        Self {
            url,
            posts,
            _runtime: runtime,
        }
    }

    fn env(&self) -> [(&str, &str); 3] {
        [
            ("WEBHOOK_URL", &self.url),
            ("REQUESTS_PER_SECOND", "100000"),
            ("NO_PROXY", "*"),
        ]
    }

    /// Sends the values under one key.
    fn run(&self, values: &[&str]) -> (Run, Vec<Post>) {
        let input = tempfile::NamedTempFile::new().unwrap();
        let records = values
            .iter()
            .map(|value| format!("{{\"keys\":[\"k\"],\"value\":\"{value}\"}}\n"));
        std::fs::write(&input, records.collect::<String>()).unwrap();
        let sink = Example {
            binary: BINARY,
            env: &self.env(),
        };
        let run = sink.run(&input, &["--retries", "10", "--backoff", "0s"]);
        (run, self.posts.lock().unwrap().clone())
    }
}

#[test]
fn three_statuses_are_poison_and_the_rest_are_retried_in_order() {
    let values = [
        "400", "413", "422", "200", "302", "401", "404", "500", "last",
    ];
    let (run, posts) = Webhook::start().run(&values);
    assert_eq!(
        run.statuses(),
        [&["fallback"; 3][..], &["success"; 6]].concat()
    );
    let bodies: Vec<_> = posts.iter().map(|post| post.body.clone()).collect();
    assert_eq!(
        bodies,
        [
            "400", "413", "422", "200", "302", "302", "401", "401", "404", "404", "500", "500",
            "last"
        ]
    );
    for pair in posts.windows(2) {
        assert_eq!(pair[0].key == pair[1].key, pair[0].body == pair[1].body);
    }
}

#[test]
fn a_request_that_hangs_is_retried() {
    let (run, _) = Webhook::start().run(&["hang"]);
    assert_eq!(run.statuses(), ["success"]);
    assert!(
        run.results[0]["error"]
            .as_str()
            .unwrap()
            .contains("timed out")
    );
}

#[test]
fn it_conforms() {
    let webhook = Webhook::start();
    Example {
        binary: BINARY,
        env: &webhook.env(),
    }
    .check("events.jsonl", &[]);
}
