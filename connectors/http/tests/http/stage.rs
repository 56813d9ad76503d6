//! `Http::stage`, in front of another sinker.

use std::sync::{Arc, Mutex};

use axum::response::IntoResponse;
use serde_json::json;
use udsink::ResponseType::{FallBack, Success};
use udsink::sinks::{Http, Verdict};
use udsink::testing::{request, send};
use udsink::{Item, Sinker, convert};
use udsink_testkit::{Mock, Received};

use crate::support::{first_key, one_try, singly, status};

type Stored = Arc<Mutex<Vec<String>>>;

/// The reply of a server that puts each word in capitals, and has none for a number.
fn capitals(post: &Received) -> String {
    let words: Vec<String> = serde_json::from_slice(&post.body).unwrap();
    let shout = |word: &String| word.parse::<u8>().is_err().then(|| word.to_uppercase());
    json!(Vec::from_iter(words.iter().map(shout))).to_string()
}

fn shouting<N: Sinker + Send + Sync>(http: Http, next: N) -> impl Sinker + Send + Sync {
    let stage = http.stage(
        convert::utf8,
        |words| Ok(json!(Vec::from_iter(words.values())).to_string()),
        |reply, _| {
            let words: Vec<Option<String>> = reply.json()?;
            let refusal = || Verdict::Poison.because("no capitals").unwrap_err();
            let results = words.into_iter().map(|word| word.ok_or_else(refusal));
            Ok(Vec::from_iter(results))
        },
    );
    stage.unwrap().then(next)
}

fn store(stored: &Stored) -> impl Sinker + Send + Sync + use<> {
    let stored = stored.clone();
    udsink::each(convert::utf8, async move |word: Item<String>| {
        stored.lock().unwrap().push(word.value);
        Ok(())
    })
}

#[tokio::test]
async fn a_retry_of_the_next_sinker_posts_nothing_again() {
    let api = Mock::start(async |post| capitals(&post));
    let flaky = Mock::start(async |post| status(if post.index < 2 { 500 } else { 200 }));
    let sink = shouting(Http::new(api.url("/")), singly(Http::new(flaky.url("/"))));
    let words = ["tea", "milk"].map(|word| request(word).keys(["same"]));
    assert_eq!(send(&sink, words).await.types(), [Success; 2]);
    assert_eq!(flaky.bodies(), ["TEA", "TEA", "TEA", "MILK"]);
    assert_eq!(api.bodies(), [r#"["tea","milk"]"#]);
}

#[tokio::test]
async fn statuses_and_items_mean_what_they_do_for_a_sink() {
    let api = Mock::start(async |post| {
        if post.index == 0 {
            status(429).into_response()
        } else if post.text().contains("rude") {
            status(400).into_response()
        } else {
            capitals(&post).into_response()
        }
    });
    let stored = Stored::default();
    let sink = shouting(Http::new(api.url("/")), store(&stored));
    let words = ["tea", "rude", "7", "milk"].map(|word| request(word).keys(["same"]));
    let outcomes = send(&sink, words).await;
    assert_eq!(outcomes.types(), [Success, FallBack, FallBack, Success]);
    assert_eq!(outcomes[1].reason_kind(), Some("http_400"));
    assert!(outcomes[2].reason().unwrap().ends_with("no capitals"));
    assert_eq!(*stored.lock().unwrap(), ["TEA", "MILK"]);
}

#[tokio::test]
async fn each_tenant_gets_its_own_request() {
    let api = Mock::start(async |post| capitals(&post));
    let http = Http::new(api.url("/{tenant}")).fill("tenant", first_key);
    let stored = Stored::default();
    let words = [("a", "tea"), ("b", "milk"), ("a", "jam")];
    let words = words.map(|(tenant, word)| request(word).keys([tenant]));
    let outcomes = send(&shouting(http, store(&stored)), words).await;
    assert_eq!(outcomes.types(), [Success; 3]);
    let mut bodies = api.bodies();
    bodies.sort();
    assert_eq!(bodies, [r#"["milk"]"#, r#"["tea","jam"]"#]);
}

#[tokio::test]
async fn a_reply_that_cannot_be_read_passes_nothing_on_and_is_not_quoted() {
    for (body, cause) in [
        (r#"["Ada", "Ada"]"#, "2 items for 1 messages"),
        (r#""Ada""#, "reading the reply failed"),
        (r#"{"error": "Ada"}"#, "reading the reply failed"),
    ] {
        let api = Mock::start(async move |_| body);
        let stage = Http::new(api.url("/")).stage(
            convert::utf8,
            |_| Ok(""),
            |reply, _| reply.json::<Vec<String>>(),
        );
        let stored = Stored::default();
        let sink = stage.unwrap().retry(one_try()).then(store(&stored));
        let outcomes = send(&sink, ["tea"]).await;
        let error = outcomes[0].error().unwrap();
        assert!(error.contains(cause) && !error.contains("Ada"), "{error}");
        assert!(stored.lock().unwrap().is_empty());
    }
}
