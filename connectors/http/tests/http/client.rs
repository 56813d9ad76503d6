//! Single requests, which carry no messages.

use std::future::pending;
use std::time::Duration;

use axum::response::IntoResponse;
use udsink::sinks::{BearerToken, Http, Method, Verdict};
use udsink::{ErrorClass, Throttled};
use udsink_testkit::Mock;

use crate::support::{accepting, status};

#[tokio::test]
async fn a_request_goes_below_the_url_with_its_credentials() {
    let server = Mock::start(async |_| r#"{"status": "error"}"#);
    let client = Http::new(server.url("/api/?region=eu"))
        .bearer_token(async || Ok(BearerToken::new("t0")))
        .client()
        .unwrap();
    let searching = client.with_query("q", "x&y");
    let reply = searching.request(Method::GET, &["a/b?c", "7"], None).await;
    assert_eq!(reply.unwrap().body(), br#"{"status": "error"}"#);
    let body = Some("{}".into());
    client.request(Method::PUT, &[], body).await.unwrap();

    let [get, put] = &server.received()[..] else {
        panic!("not two requests")
    };
    assert_eq!(get.method, Method::GET);
    assert_eq!(get.uri, "/api/a%2Fb%3Fc/7?region=eu&q=x%26y");
    assert_eq!(get.header("authorization"), Some("Bearer t0"));
    assert_eq!(get.header("content-type"), None);
    assert_eq!(get.header("idempotency-key"), None);
    assert_eq!(put.method, Method::PUT);
    assert_eq!(put.uri, "/api/?region=eu");
    assert_eq!(put.text(), "{}");
    assert_eq!(put.header("content-type"), Some("application/json"));
}

#[tokio::test]
async fn no_segment_leaves_the_url() {
    let server = accepting();
    let client = Http::new(server.url("/api")).client().unwrap();
    for segment in ["", ".", "..", "../admin"] {
        let error = client.request(Method::GET, &[segment], None).await;
        assert!(
            error
                .unwrap_err()
                .to_string()
                .contains("cannot make the URL")
        );
    }
    assert!(server.received().is_empty());
}

#[tokio::test]
async fn an_error_has_its_class_and_is_never_poison() {
    let server = Mock::start(async |post| match &post.uri.path()[1..] {
        "429" => (status(429), [("retry-after", "7")]).into_response(),
        "long" => " ".repeat(17 << 20).into_response(),
        code => (status(code.parse().unwrap()), post.uri.to_string()).into_response(),
    });
    let client = Http::new(server.url("?key=s3cret")).client().unwrap();
    for (path, class) in [
        ("400", ErrorClass::Failed),
        ("404", ErrorClass::Failed),
        ("409", ErrorClass::Failed),
        ("long", ErrorClass::Failed),
        ("429", ErrorClass::Throttled),
        ("504", ErrorClass::TimedOut),
    ] {
        let error = client.request(Method::GET, &[path], None).await;
        let error = error.unwrap_err();
        assert_eq!(ErrorClass::of(&*error), class, "{path}");
        assert!(!format!("{error:#}").contains("s3cret"));
        let wait = (path == "429").then_some(Duration::from_secs(7));
        assert_eq!(Throttled::retry_after_in(&*error), wait);
    }
}

#[tokio::test]
async fn classify_can_give_a_reply_of_any_status() {
    let server = Mock::start(async |_| status(404));
    let http = Http::new(server.url("/")).classify(|_| Verdict::Stored);
    let client = http.client().unwrap();
    let reply = client.request(Method::GET, &[], None).await.unwrap();
    assert_eq!(reply.status(), 404);
}

#[tokio::test]
async fn a_silent_server_times_out() {
    let server = Mock::start(|_| pending::<()>());
    let http = Http::new(server.url("/")).timeout(Duration::from_secs(1));
    let error = http.client().unwrap().request(Method::GET, &[], None).await;
    assert_eq!(ErrorClass::of(&*error.unwrap_err()), ErrorClass::TimedOut);
}

#[test]
fn a_url_that_needs_a_message_is_refused() {
    let http = Http::new("http://localhost/{tenant}").fill("tenant", |_| Some("a"));
    let error = http.client().unwrap_err().to_string();
    assert!(error.contains("no messages"), "{error}");
}
