use std::collections::HashSet;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::sleep;
use udsink_testkit::Mock;

const LATENCY: Duration = Duration::from_millis(50);
const OUTAGE: Duration = Duration::from_secs(5);
const GIVING_UP: [&str; 4] = ["--retries", "3", "--on-failure", "drop"];

pub(crate) struct Binaries(pub(crate) PathBuf);

/// What a mock has stored, with the time since its first request.
#[derive(Clone, Default)]
struct Store {
    start: Arc<OnceLock<Instant>>,
    stored: Arc<Mutex<Vec<(usize, Duration)>>>,
    refused: Arc<Mutex<HashSet<usize>>>,
}

impl Store {
    fn elapsed(&self) -> Duration {
        self.start.get_or_init(Instant::now).elapsed()
    }

    fn add(&self, number: usize) -> StatusCode {
        self.stored.lock().unwrap().push((number, self.elapsed()));
        StatusCode::OK
    }

    /// True once, for one message in twenty.
    fn stumbles(&self, number: usize) -> bool {
        number % 20 == 7 && self.refused.lock().unwrap().insert(number)
    }

    /// The messages, and the time of the last.
    fn read(&self) -> (Vec<usize>, Duration) {
        let stored = self.stored.lock().unwrap();
        let end = stored.last().map(|last| last.1).unwrap_or_default();
        (stored.iter().map(|entry| entry.0).collect(), end)
    }
}

fn number(document: &str) -> usize {
    document.parse::<Value>().unwrap()["n"].as_u64().unwrap() as usize
}

/// How many messages had each of two fates.
struct Fates {
    diverted: usize,
    given_up: usize,
}

impl Binaries {
    fn run(&self, example: &str, mock: &Mock, len: usize, keys: usize, flags: &[&str]) -> Fates {
        let folder = tempfile::tempdir().unwrap();
        let [input, results] = ["input", "results"].map(|name| folder.path().join(name));
        let record = |n: usize| {
            let keys = Vec::from_iter(n.checked_rem(keys).map(|key| key.to_string()));
            format!("{}\n", json!({"keys": keys, "value": {"n": n}}))
        };
        std::fs::write(&input, (0..len).map(record).collect::<String>()).unwrap();
        let output = Command::new(self.0.join("udsink"))
            .args(["run", "--format", "records", "--input"])
            .args([&*input, "--results".as_ref(), &*results])
            .args(flags)
            .arg("--")
            .arg(self.0.join(example))
            .envs(["WEBHOOK_URL", "BULK_URL"].map(|name| (name, mock.url("/"))))
            .envs([("REQUESTS_PER_SECOND", "1000000"), ("NO_PROXY", "*")])
            .output()
            .expect("udsink starts");
        let results = std::fs::read_to_string(results).unwrap_or_else(|_| panic!("{output:?}"));
        let has = |status: &str| {
            let results = results.lines().map(|line| line.parse::<Value>().unwrap());
            results.filter(|result| result["status"] == status).count()
        };
        Fates {
            diverted: has("fallback"),
            given_up: len - has("success") - has("fallback"),
        }
    }

    pub(crate) fn slots(&self, slots: usize, len: usize) -> String {
        let (store, free) = (Store::default(), Arc::new(Semaphore::new(slots)));
        let inner = store.clone();
        let mock = Mock::start(async move |post| {
            inner.elapsed();
            let Ok(_slot) = free.try_acquire() else {
                return StatusCode::TOO_MANY_REQUESTS;
            };
            sleep(LATENCY).await;
            inner.add(number(post.text()))
        });
        let given_up = self
            .run("example-webhook", &mock, len, 0, &GIVING_UP)
            .given_up;
        let ((stored, time), requests) = (store.read(), mock.received().len());
        let used = 100.0 * stored.len() as f64 / slots as f64 / time.div_duration_f64(LATENCY);
        let refused = 100.0 * (requests - stored.len()) as f64 / requests as f64;
        format!(
            "{used:.0}% of its capacity used, {refused:.1}% of requests refused, {given_up} given up"
        )
    }

    pub(crate) fn one_key(&self) -> String {
        let store = Store::default();
        let inner = store.clone();
        let mock = Mock::start(async move |post| match number(post.text()) {
            number if inner.stumbles(number) => StatusCode::INTERNAL_SERVER_ERROR,
            number => inner.add(number),
        });
        let given_up = self
            .run("example-webhook", &mock, 1000, 1, &GIVING_UP)
            .given_up;
        let (stored, time) = store.read();
        let order = if stored.is_sorted() {
            "in order"
        } else {
            "out of order"
        };
        format!("{given_up} given up, {order}, in {time:.1?}")
    }

    pub(crate) fn outage(&self) -> String {
        let store = Store::default();
        let inner = store.clone();
        let mock = Mock::start(async move |post| {
            if inner.elapsed() < OUTAGE {
                return StatusCode::SERVICE_UNAVAILABLE;
            }
            sleep(LATENCY).await;
            inner.add(number(post.text()))
        });
        self.run(
            "example-webhook",
            &mock,
            500,
            0,
            &["--retries", "65535", "--backoff", "1ms"],
        );
        let (stored, time) = store.read();
        let (stored, after) = (stored.len(), time.saturating_sub(OUTAGE));
        let refused = mock.received().len() - stored;
        format!(
            "{refused} requests in the outage, and {stored} delivered within {after:.1?} of its end"
        )
    }

    pub(crate) fn bulk(&self) -> String {
        let store = Store::default();
        let inner = store.clone();
        let mock = Mock::start(async move |post| {
            let judge = |number| match number {
                number if number % 50 == 49 => StatusCode::BAD_REQUEST,
                number if inner.stumbles(number) => StatusCode::TOO_MANY_REQUESTS,
                number => inner.add(number),
            };
            let text = post.text();
            let lines = Vec::from_iter(text.lines());
            let items = lines.chunks(2).map(|pair| {
                let action: serde_json::Value = pair[0].parse().expect("an action");
                let id = &action["create"]["_id"];
                let status = judge(number(pair[1]));
                let error = (status == StatusCode::BAD_REQUEST)
                    .then(|| json!({"type": "mapper_parsing_exception"}));
                json!({"create": {"_id": id, "status": status.as_u16(), "error": error}})
            });
            json!({"items": items.collect::<Vec<_>>()}).to_string()
        });
        let Fates { diverted, given_up } = self.run("example-bulk", &mock, 2000, 4, &GIVING_UP);
        let stored = store.read().0;
        let (writes, distinct) = (stored.len(), HashSet::<_>::from_iter(stored).len());
        format!("{diverted} diverted, {given_up} given up, {distinct} stored by {writes} writes")
    }
}
