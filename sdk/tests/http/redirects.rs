use axum::response::IntoResponse;
use udsink::ResponseType::Success;
use udsink::sinks::{HeaderMap, Http, Method};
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

#[tokio::test]
async fn any_other_redirect_fails_and_names_its_target() {
    for code in [301, 302, 303] {
        let server = redirecting(code, "/login?session=s3cret".into());
        let outcome = post_once(Http::new(server.url("/old"))).await;
        let error = outcome.error().unwrap();
        assert!(
            error.contains(&server.url("/login ")) && !error.contains("s3cret"),
            "{error}"
        );
        assert_eq!(server.received().len(), 1);
    }
}

#[tokio::test]
async fn a_loop_or_a_target_that_is_no_web_address_fails() {
    for (to, cause, requests) in [
        ("/old", "more than 5 redirects", 6),
        ("mailto:a", "not with an http", 1),
    ] {
        let server = redirecting(307, to.into());
        let outcome = post_once(Http::new(server.url("/old"))).await;
        assert!(outcome.error().unwrap().contains(cause), "{outcome:?}");
        assert_eq!(server.received().len(), requests);
    }
}
