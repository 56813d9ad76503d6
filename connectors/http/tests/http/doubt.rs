//! Refusals that may be about one message, or about the server.

use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::sinks::Http;
use udsink::testing::{Engine, Fate, request, send};
use udsink::{Datum, ErrorClass, convert};
use udsink_testkit::Mock;

use crate::support::{first_key, one_try, post_once, singly, status};

#[tokio::test]
async fn a_409_to_one_message_is_diverted_and_the_others_are_posted_once() {
    for is_chunked in [false, true] {
        let server = Mock::start(async |post| {
            let is_repeat = post.text().contains('2');
            status(if is_repeat { 409 } else { 200 })
        });
        let http = Http::new(server.url("/"));
        let values = ["1", "2", "3"];
        let outcomes = if is_chunked {
            send(&http.json_array().unwrap(), values).await
        } else {
            send(&singly(http), values).await
        };
        assert_eq!(outcomes.types(), [Success, FallBack, Success]);
        assert_eq!(outcomes[1].reason_kind(), Some("http_409"));
        let mut accepted = server.bodies();
        accepted.retain(|body| !body.contains('2'));
        assert_eq!(accepted.concat().matches(['1', '3']).count(), 2);
    }
}

/// The class of the error that `classify` sees by default.
async fn class_of(http: Http) -> ErrorClass {
    let (sender, classes) = std::sync::mpsc::channel();
    let http = http.classify(move |reply| {
        let error = reply.verdict().because("").unwrap_err();
        sender.send(ErrorClass::of(&*error)).unwrap();
        Ok(())
    });
    post_once(http).await;
    classes.try_recv().unwrap()
}

#[tokio::test]
async fn a_404_or_410_is_suspected_only_if_the_url_comes_from_the_message() {
    let tenant = |_: &Datum| Some("acme");
    for code in [404, 410] {
        let server = Mock::start(async move |_| status(code));
        let url = server.url("/acme");
        let fixed = Http::new(&url).fill("tenant", tenant);
        assert_eq!(class_of(fixed).await, ErrorClass::Failed);
        let filled = Http::new(server.url("/{tenant}")).fill("tenant", tenant);
        assert_eq!(class_of(filled).await, ErrorClass::Suspected);
        let looked_up = Http::lookup(tenant, async move |_| Ok(url));
        assert_eq!(class_of(looked_up).await, ErrorClass::Suspected);
    }
}

/// Some servers answer 409 while they still work on the first try, and name a time to come back.
#[tokio::test]
async fn a_409_with_retry_after_blames_no_message() {
    let server = Mock::start(async |_| (status(409), [("retry-after", "3600")]));
    let http = Http::new(server.url("/"));
    let sink = http.each(convert::bytes).unwrap().retry(one_try());
    for value in ["refused", "not sent"] {
        assert_eq!(send(&sink, [value]).await.types(), [Failure]);
    }
    assert_eq!(server.bodies(), ["refused"]);
}

#[tokio::test]
async fn a_tenant_that_is_gone_or_has_no_valid_url_does_not_stop_the_stream() {
    let server = Mock::start(async |post| match post.uri.path() {
        "/mistyped" => status(404),
        "/gone" => status(410),
        _ => status(200),
    });
    let base = server.url("");
    let http = Http::lookup(first_key, async move |tenant| match &*tenant {
        "invalid" => Ok("htp://localhost".to_owned()),
        _ => Ok(format!("{base}/{tenant}")),
    });
    let tenants = ["mistyped", "acme", "gone", "invalid", "globex"];
    let requests = tenants.map(|tenant| request("{}").keys([tenant]));
    let deliveries = Engine::new(singly(http)).run(requests).await;
    let is_diverted = deliveries.iter().map(|it| it.fate == Fate::Fallback);
    assert_eq!(
        Vec::from_iter(is_diverted),
        [true, false, true, true, false]
    );
    let mut paths = Vec::from_iter(server.received().iter().map(|post| post.uri.to_string()));
    paths.retain(|path| path == "/acme" || path == "/globex");
    assert_eq!(paths.len(), 2);
}

#[tokio::test]
async fn a_message_whose_reply_is_always_too_long_is_diverted() {
    let long = bytes::Bytes::from(format!("{{{}}}", " ".repeat(16 << 20)));
    let server = Mock::start(async move |post| match post.text() {
        "long" => long,
        _ => "{}".into(),
    });
    let outcomes = send(&singly(Http::new(server.url("/"))), ["long", "short"]).await;
    assert_eq!(outcomes.types(), [FallBack, Success]);
    assert_eq!(outcomes[0].reason_kind(), Some("reply_too_long"));
}
