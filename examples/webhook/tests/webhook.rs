use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use udsink_testkit::{Example, Mock, Received, Run};

const BINARY: &str = env!("CARGO_BIN_EXE_example-webhook");

/// Answers the first post of a body that is a status with that status. All else gets 204.
struct Webhook {
    url: String,
    mock: Mock,
}

impl Webhook {
    fn start() -> Self {
        let seen = Arc::new(Mutex::new(HashSet::new()));
        let mock = Mock::start(async move |post| {
            let is_first = seen.lock().unwrap().insert(post.body.clone());
            let status = StatusCode::from_bytes(&post.body).ok().filter(|_| is_first);
            (
                status.unwrap_or(StatusCode::NO_CONTENT),
                [("location", "/")],
            )
        });
        let url = mock.url("/");
        Self { url, mock }
    }

    fn env(&self) -> [(&str, &str); 3] {
        [
            ("WEBHOOK_URL", &self.url),
            ("REQUESTS_PER_SECOND", "100000"),
            ("NO_PROXY", "*"),
        ]
    }

    /// Sends the values under one key.
    fn run(&self, values: &[&str]) -> (Run, Vec<Received>) {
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
        (run, self.mock.received())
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
        let key = |index: usize| pair[index].header("idempotency-key").unwrap();
        assert_eq!(key(0) == key(1), pair[0].body == pair[1].body);
    }
}

#[test]
fn the_rate_limit_holds_requests_back() {
    let webhook = Webhook::start();
    let start = std::time::Instant::now();
    let mut env = webhook.env();
    env[1].1 = "1";
    let run = Example {
        binary: BINARY,
        env: &env,
    }
    .run("events.jsonl", &[]);
    assert_eq!(run.statuses(), ["success"; 3]);
    assert!(start.elapsed().as_secs() >= 2);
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

#[test]
fn a_tenant_that_is_down_is_diverted_and_the_others_go_on() {
    let mock = Mock::start(async |post| match post.uri.path() {
        "/tenants/down" => StatusCode::BAD_GATEWAY,
        _ => StatusCode::NO_CONTENT,
    });
    let input = tempfile::NamedTempFile::new().unwrap();
    let records =
        ["down", "up", "a/b"].map(|key| format!("{{\"keys\":[\"{key}\"],\"value\":1}}\n"));
    std::fs::write(&input, records.concat().repeat(20)).unwrap();
    let env = [
        ("WEBHOOK_URL", &*mock.url("/tenants/{key}")),
        ("DIVERT_AFTER_SECONDS", "1"),
        ("NO_PROXY", "*"),
    ];
    let run = Example {
        binary: BINARY,
        env: &env,
    }
    .run(&input, &[]);
    assert_eq!(
        run.statuses(),
        ["fallback", "success", "success"].repeat(20)
    );
    assert!(
        run.results[0].to_string().contains("502 Bad Gateway"),
        "{}",
        run.results[0]
    );
    let paths = HashSet::from_iter(mock.received().iter().map(|post| post.uri.to_string()));
    assert_eq!(
        paths,
        HashSet::from(["down", "up", "a%2Fb"].map(|key| format!("/tenants/{key}")))
    );
}
