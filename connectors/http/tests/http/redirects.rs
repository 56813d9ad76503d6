use axum::response::IntoResponse;
use udsink::ResponseType::Success;
use udsink::sinks::{HeaderMap, Http, Method, Verdict};
use udsink_testkit::Mock;

use crate::support::{accepting, post_once, status};

const CREDENTIALS: [&str; 3] = ["authorization", "x-api-key", "x-signature"];

fn redirecting(code: u16, to: String) -> Mock {
    Mock::start(async move |post| match post.uri.path() {
        "/old" => (status(code), [("location", to)]).into_response(),
        _ => ().into_response(),
    })
}

fn with_credentials(server: &Mock) -> Http {
    Http::new(format!("http://me:pw@{}/old", server.address))
        .follow_redirects()
        .method(Method::PUT)
        .header("X-Api-Key", "key")
        .authorize(async |request| {
            let signature = format!("{} {}", request.uri().path(), request.body().len());
            Ok(HeaderMap::from_iter([(
                "x-signature".parse()?,
                signature.parse()?,
            )]))
        })
}

#[tokio::test]
async fn a_307_or_308_keeps_the_method_the_body_and_on_its_origin_the_credentials() {
    for code in [307, 308] {
        let server = redirecting(code, "/new".into());
        assert_eq!(
            post_once(with_credentials(&server)).await.response_type(),
            Success
        );
        let [old, new] = &server.received()[..] else {
            panic!("not two requests")
        };
        assert_eq!((&new.method, new.text()), (&Method::PUT, "{}"));
        assert_eq!(new.header("idempotency-key"), old.header("idempotency-key"));
        let credentials = CREDENTIALS.map(|name| new.header(name).unwrap());
        assert_eq!(credentials, ["Basic bWU6cHc=", "key", "/new 2"]);
    }
}

#[tokio::test]
async fn no_credential_goes_to_another_origin() {
    let other = accepting();
    let server = redirecting(308, other.url("/new"));
    assert_eq!(
        post_once(with_credentials(&server)).await.response_type(),
        Success
    );
    let new = &other.received()[0];
    assert_eq!((&new.method, new.text()), (&Method::PUT, "{}"));
    assert_eq!(CREDENTIALS.map(|name| new.header(name)), [None; 3]);
    assert_eq!(new.header("content-type"), Some("application/json"));
    assert_eq!(new.header("referer"), None);
}

/// The target may be a sign-in page, which answers 200.
#[tokio::test]
async fn a_redirect_that_is_not_followed_fails_and_names_its_target() {
    let by_default = [301, 302, 303, 307, 308].map(|code| (code, false));
    for (code, follows) in by_default
        .into_iter()
        .chain([(301, true), (302, true), (303, true)])
    {
        let server = redirecting(code, "/login?session=s3cret".into());
        let http = Http::new(server.url("/old"));
        let outcome = post_once(if follows {
            http.follow_redirects()
        } else {
            http
        })
        .await;
        let error = outcome.error().unwrap();
        assert!(
            error.contains(&server.url("/login")) && !error.contains("s3cret"),
            "{error}"
        );
        assert_eq!(error.contains("follow_redirects"), code >= 307, "{error}");
        assert_eq!(server.received().len(), 1);
    }
}

#[tokio::test]
async fn classify_sees_a_redirect() {
    let server = redirecting(303, "/orders/7".into());
    let http = Http::new(server.url("/old")).classify(|reply| match reply.status().as_u16() {
        303 => Verdict::Stored,
        _ => Verdict::Failed,
    });
    assert_eq!(post_once(http).await.response_type(), Success);
    assert_eq!(server.received().len(), 1);
}

#[tokio::test]
async fn a_loop_or_a_target_that_is_no_web_address_fails() {
    for (to, cause, requests) in [
        ("/old", "more than 5 redirects", 6),
        ("mailto:a", "answered 307", 1),
    ] {
        let server = redirecting(307, to.into());
        let outcome = post_once(Http::new(server.url("/old")).follow_redirects()).await;
        assert!(outcome.error().unwrap().contains(cause), "{outcome:?}");
        assert_eq!(server.received().len(), requests);
    }
}
