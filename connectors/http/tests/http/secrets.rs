use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use udsink::Poison;
use udsink::ResponseType::{FallBack, Success};
use udsink::sinks::{HeaderMap, Http, Verdict};
use udsink::testing::send;
use udsink_testkit::{Mock, Received};

use crate::support::{accepting, post_once, singly, status, text};

/// Every secret here has `s3` in it.
fn secretive(address: impl std::fmt::Display) -> Http {
    Http::new(format!(
        "http://me:p%40s3@{address}/hooks/T1/s3AbCdEfGh?token=s3%2Fq&k=s3"
    ))
    .header("X-Api-Key", "s3-key")
    .header("Cookie", "theme=dark; session=s3cookie1")
    .authorize(async |_| {
        Ok(HeaderMap::from_iter([(
            "x-auth".parse()?,
            "Bearer s3/fresh".parse()?,
        )]))
    })
}

fn echo(post: &Received) -> String {
    let headers =
        ["authorization", "x-api-key", "cookie", "x-auth"].map(|name| post.header(name).unwrap());
    let parts =
        "s3AbCdEfGh, 's3/q', p@s3, s3cookie1, s3\\/fresh, s3%2Ffresh, s3%2ffresh, bWU6cEBzMw==";
    format!("Cannot POST {} with {headers:?}: {parts}", post.uri)
}

#[track_caller]
fn assert_hidden(text: &str) {
    assert!(!text.contains("s3") && !text.contains("bWU6"), "{text}");
}

#[tokio::test]
async fn a_server_that_repeats_the_request_leaks_nothing() {
    let server = Mock::start(async move |post| (status(400), echo(&post)));
    let outcome = post_once(secretive(server.address)).await;
    assert!(
        text(&outcome).contains("Cannot POST ***?token=***"),
        "{outcome:?}"
    );
    assert_hidden(text(&outcome));
}

/// The engine logs a failure's text, and the driver puts it in logs, spans and Numaflow's UI.
#[tokio::test]
async fn no_failure_quotes_the_reply() {
    let plain = |http| http;
    let as_number = |http: Http| http.read_items(|reply| reply.json::<u8>().map(|_| Vec::new()));
    let as_error =
        |http: Http| http.read_items(|reply| Ok(vec![Err(reply.json::<String>()?.into())]));
    let as_reason = |http: Http| {
        http.read_items(|reply| Ok(vec![Verdict::Throttled.because(reply.json::<String>()?)]))
    };
    let explained = |http: Http| {
        http.classify(|reply| Verdict::TimedOut.explain("too slow", reply.json::<String>()?))
    };
    type Configure = fn(Http) -> Http;
    let cases: [(_, Configure, _); 8] = [
        (401, plain, "401 Unauthorized"),
        (429, plain, "429 Too Many Requests"),
        (500, plain, "500 Internal Server Error"),
        (504, plain, "504 Gateway Timeout"),
        (200, as_number, "`read_items` failed"),
        (200, as_error, "refused a message"),
        (200, as_reason, "refused a message"),
        (500, explained, "Error: too slow"),
    ];
    for (code, configure, end) in cases {
        let server = Mock::start(async move |_| (status(code), r#""s3 of the payload""#));
        let outcome = post_once(configure(Http::new(server.url("/")))).await;
        assert!(outcome.error().unwrap().ends_with(end), "{outcome:?}");
        assert_hidden(&format!("{outcome:?}"));
    }
}

#[tokio::test]
async fn poison_has_the_status_for_its_kind_or_the_kind_that_the_user_chose() {
    let server = Mock::start(async |post| status(post.uri.path()[1..].parse().unwrap()));
    let item = |error: fn() -> Poison| {
        Http::new(server.url("/200")).read_items(move |_| Ok(vec![Err(error().into())]))
    };
    for (http, kind) in [
        (Http::new(server.url("/400")), "http_400"),
        (Http::new(server.url("/413")), "http_413"),
        (item(|| Poison::new("no")), "refused"),
        (item(|| Poison::new("no").kind("mapping")), "mapping"),
    ] {
        assert_eq!(post_once(http).await.reason_kind(), Some(kind));
    }
}

#[tokio::test]
async fn neither_does_an_item_which_keeps_its_class() {
    let server = Mock::start(async |post| echo(&post));
    let http = secretive(server.address)
        .read_items(|reply| Ok(vec![Verdict::Poison.because(str::from_utf8(reply.body())?)]));
    let outcome = post_once(http).await;
    assert_eq!(outcome.response_type(), FallBack);
    assert_hidden(text(&outcome));
}

/// Vector's users found their passwords in its debug logs.
#[tokio::test]
async fn neither_does_a_redirect_a_dead_server_or_debug() {
    let server = Mock::start(async |post| (status(301), [("location", post.uri.to_string())]));
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    for address in [server.address, closed.local_addr().unwrap()] {
        assert_hidden(&format!("{:?}", secretive(address)));
        assert_hidden(&format!("{:?}", secretive(address).json_lines()));
        let outcome = post_once(secretive(address)).await;
        assert!(text(&outcome).contains(&address.to_string()));
        assert_hidden(text(&outcome));
    }
}

/// Vector ignored a user in the URL, and later did not decode it.
#[tokio::test]
async fn credentials_are_sent_as_the_user_meant_them() {
    let server = accepting();
    let at = |user: &str| Http::new(format!(" http://{user}{}/\n", server.address));
    for (http, expected) in [
        (at("a%40b:c%2Fd@"), "Basic YUBiOmMvZA=="),
        (at("token@"), "Basic dG9rZW46"),
        (at("").basic_auth("a@b", "c/d"), "Basic YUBiOmMvZA=="),
        (
            at("me:pw@").bearer_auth("from-a-file\r\n"),
            "Bearer from-a-file",
        ),
    ] {
        assert_eq!(post_once(http).await.response_type(), Success);
        let post = server.received().pop().unwrap();
        assert_eq!(
            Vec::from_iter(post.headers.get_all("authorization")),
            [expected]
        );
    }
}

#[tokio::test]
async fn a_token_is_fetched_again_after_it_was_missing_or_refused() {
    let server = Mock::start(async |post| {
        status(if post.header("token") == Some("2") {
            200
        } else {
            401
        })
    });
    let fetches = Arc::new(AtomicUsize::new(0));
    let http = Http::new(server.url("/")).authorize(async move |_| {
        match fetches.fetch_add(1, Ordering::SeqCst) {
            0 => Err(Poison::new("no message is to blame for this").into()),
            token => Ok(HeaderMap::from_iter([("token".parse()?, token.into())])),
        }
    });
    assert_eq!(send(&singly(http), ["{}"]).await.types(), [Success]);
    assert_eq!(server.received().len(), 2);
}
