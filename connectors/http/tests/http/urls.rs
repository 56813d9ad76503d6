use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::response::IntoResponse;
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::sinks::{BearerToken, HeaderMap, Http};
use udsink::testing::{request, send};
use udsink::{BoxError, Item, Poison, Throttled, convert};
use udsink_testkit::Mock;

use crate::support::{accepting, first_key, one_try, singly, status};

/// Each request's path, query and body, in alphabetical order.
fn requests(server: &Mock) -> Vec<String> {
    let received = server.received();
    let mut requests = Vec::from_iter(
        received
            .iter()
            .map(|it| format!("{} {}", it.uri, it.text())),
    );
    requests.sort();
    requests
}

#[tokio::test]
async fn a_text_stays_one_segment_and_one_query_value() {
    let server = accepting();
    let http = Http::new(server.url("/t/{key}/{kind}?k={key}&z=1"))
        .fill("key", first_key)
        .fill("kind", |_| Some("in"))
        .fill("unused", |_| None::<String>);
    let sink = singly(http);
    for (key, escaped) in [
        ("acme-1.eu", "acme-1.eu"),
        ("a/b\\c", "a%2Fb%5Cc"),
        ("a?z=2&y#f", "a%3Fz%3D2%26y%23f"),
        ("//@other:1", "%2F%2F%40other%3A1"),
        ("%2e%2e", "%252e%252e"),
        ("zoë +\r\n", "zo%C3%AB%20%2B%0D%0A"),
        ("{kind}", "%7Bkind%7D"),
    ] {
        assert_eq!(
            send(&sink, [request("{}").keys([key])]).await.types(),
            [Success]
        );
        let uri = server.received().pop().unwrap().uri;
        assert_eq!(uri.to_string(), format!("/t/{escaped}/in?k={escaped}&z=1"));
    }
}

#[tokio::test]
async fn a_text_that_is_missing_too_long_or_could_climb_is_poison() {
    let server = accepting();
    let long = "x".repeat(1025);
    let http = || Http::new(server.url("/t/{key}/in")).fill("key", first_key);
    let keys = ["", ".", "..", "../admin", "a\\..\\b", "..;", &long];
    let messages = || {
        keys.map(|key| request("{}").keys([key]))
            .into_iter()
            .chain([request("{}")])
    };
    let singly = send(&singly(http()), messages()).await;
    let in_chunks = send(&http().json_lines().unwrap(), messages()).await;
    for outcomes in [singly, in_chunks] {
        assert_eq!(outcomes.types(), [FallBack; 8]);
        assert!((0..8).all(|index| outcomes[index].reason_kind() == Some("url")));
    }
    assert!(server.received().is_empty());
}

#[tokio::test]
async fn a_request_holds_the_messages_of_one_url() {
    let server = accepting();
    let http = || Http::new(server.url("/{key}")).fill("key", first_key);
    let messages = || [("a", "1"), ("b", "2"), ("a", "3")].map(|(key, n)| request(n).keys([key]));
    assert_eq!(
        send(&http().json_array().unwrap(), messages())
            .await
            .types(),
        [Success; 3]
    );
    assert_eq!(requests(&server), ["/a [1,3]", "/b [2]"]);

    let mixed = http()
        .json_array()
        .unwrap()
        .partition_by(|_: &Item<_>| "all");
    assert_eq!(send(&mixed, messages()).await.types(), [Success; 3]);
    for post in server.received() {
        assert_eq!(post.uri == "/b", post.text().contains('2'));
        assert_eq!(post.uri == "/a", post.text().contains(['1', '3']));
    }
}

#[tokio::test]
async fn retry_after_pauses_only_its_own_url() {
    let server = Mock::start(async |post| match post.uri.path() {
        "/busy" => (status(429), [("retry-after", "3600")]).into_response(),
        _ => ().into_response(),
    });
    let http = Http::new(server.url("/{key}")).fill("key", first_key);
    let sink = http.each(convert::bytes).unwrap().retry(one_try());
    for (key, value, expected) in [
        ("busy", "1", Failure),
        ("calm", "2", Success),
        ("busy", "3", Failure),
    ] {
        assert_eq!(
            send(&sink, [request(value).keys([key])]).await.types(),
            [expected]
        );
    }
    assert_eq!(requests(&server), ["/busy 1", "/calm 2"]);
}

#[tokio::test]
async fn each_tenant_gets_its_own_url_and_credentials() {
    let acme = accepting();
    let globex = Mock::start(async |post| (status(400), post.uri.to_string()));
    let urls = [
        format!("http://me:pw@{}/in", acme.address),
        globex.url("/in?token=s3cret"),
    ];
    let http = Http::lookup(first_key, async move |tenant| match &*tenant {
        "acme" => Ok(urls[0].clone()),
        "globex" => Ok(urls[1].clone()),
        "typo" => Ok("localhost/s3cret".into()),
        "unknown" => Err(Poison::new("no such tenant").into()),
        _ => Err("the directory is down".into()),
    });
    let http = http.map_url(|url| url.set_path("/v2"));
    let sink = http.json_array().unwrap().no_retry();
    let tenants = ["acme", "globex", "typo", "unknown", "later"];
    let outcomes = send(&sink, tenants.map(|tenant| request("1").keys([tenant]))).await;
    assert_eq!(
        outcomes.types(),
        [Success, FallBack, Failure, FallBack, Failure]
    );
    assert!(!format!("{outcomes:?}").contains("s3cret"), "{outcomes:?}");
    assert_eq!(requests(&acme), ["/v2 [1]"]);
    assert_eq!(
        acme.received()[0].header("authorization"),
        Some("Basic bWU6cHc=")
    );
    assert_eq!(globex.received()[0].header("authorization"), None);
}

#[test]
fn no_credential_goes_to_every_tenant_unless_that_is_asked_for() {
    let lookup = || Http::lookup(first_key, async |_| Ok("http://localhost/"));
    let token = async || Ok(BearerToken::new("s3cret"));
    for (http, name) in [
        (lookup().bearer_token(token), "the bearer token"),
        (lookup().bearer_auth("s3cret"), "authorization"),
        (lookup().basic_auth("me", "s3cret"), "authorization"),
        (lookup().header("X-Api-Key", "s3cret"), "x-api-key"),
    ] {
        let error = http.json_lines().unwrap_err().to_string();
        assert!(error.contains(name) && !error.contains("s3cret"), "{error}");
        assert!(error.contains("share_credentials_with_tenants"), "{error}");
    }
    let harmless = lookup().header("Content-Type", "text/plain");
    assert!(harmless.json_lines().is_ok());
}

#[tokio::test]
async fn a_shared_token_does_not_replace_the_credentials_of_a_url() {
    type Configure = fn(Http) -> Http;
    let fixed: Configure = |http| http.bearer_auth("shared");
    let fetched: Configure = |http| http.bearer_token(async || Ok(BearerToken::new("shared")));
    for configure in [fixed, fetched] {
        let server = accepting();
        let address = server.address;
        let http = Http::lookup(first_key, async move |tenant| match &*tenant {
            "acme" => Ok(format!("http://me:pw@{address}/")),
            _ => Ok(format!("http://{address}/")),
        });
        let sink = singly(configure(http).share_credentials_with_tenants());
        for (tenant, expected) in [("acme", "Basic bWU6cHc="), ("globex", "Bearer shared")] {
            send(&sink, [request("{}").keys([tenant])]).await;
            let post = server.received().pop().unwrap();
            assert_eq!(post.header("authorization"), Some(expected));
        }
    }
}

#[tokio::test]
async fn a_step_before_the_request_can_pause_the_sink() {
    let server = accepting();
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let busy = move || -> BoxError {
        counter.fetch_add(1, Ordering::SeqCst);
        let hour = Duration::from_secs(3600);
        Throttled::new("busy").retry_after(hour).into()
    };
    let [lookup, fetch, sign] = [busy.clone(), busy.clone(), busy];
    for http in [
        Http::lookup(first_key, async move |_| Err::<String, _>(lookup())),
        Http::new(server.url("/")).bearer_token(async move || Err(fetch())),
        Http::new(server.url("/")).authorize(async move |_| Err::<HeaderMap, _>(sign())),
    ] {
        let sink = http.each(convert::bytes).unwrap().retry(one_try());
        for value in ["refused", "not tried"] {
            let outcomes = send(&sink, [request(value).keys(["acme"])]).await;
            assert_eq!(outcomes.types(), [Failure]);
        }
        assert_eq!(calls.swap(0, Ordering::SeqCst), 1);
    }
}
