use std::time::{Duration, Instant};

use axum::response::IntoResponse;
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::sinks::{Http, HttpReply, Verdict};
use udsink::testing::send;
use udsink::{BoxError, TimedOut, convert};
use udsink_testkit::Mock;

use crate::support::{one_try, post_once, singly, status, text};

/// Answers the first request with the status in its path.
fn once_as_asked() -> Mock {
    Mock::start(async |post| match post.index {
        0 => status(post.uri.path()[1..].parse().unwrap()),
        _ => status(200),
    })
}

/// Vector's users lost data to a 404 and a 408 that were not retried, and Fluent Bit's saw a 400
/// retried for ever.
#[tokio::test]
async fn three_statuses_are_poison_and_all_other_refusals_are_retried() {
    let retried =
        [300, 304, 401, 403, 404, 408, 409, 429, 500, 501, 503, 504].map(|code| (code, Success, 2));
    let at_once = [
        (201, Success, 1),
        (204, Success, 1),
        (400, FallBack, 1),
        (413, FallBack, 1),
        (422, FallBack, 1),
    ];
    for (code, expected, requests) in retried.into_iter().chain(at_once) {
        let server = once_as_asked();
        let sink = singly(Http::new(server.url(&format!("/{code}"))));
        let types = send(&sink, ["{}"]).await.types();
        assert_eq!(
            (types, server.received().len()),
            (vec![expected], requests),
            "{code}"
        );
    }
}

#[test]
fn a_time_out_that_the_server_reports_is_a_time_out() {
    let is_time_out = |code| {
        Verdict::of(code)
            .because("")
            .is_err_and(|error| TimedOut::is_in(&*error))
    };
    assert_eq!(
        Vec::from_iter((100..600).filter(|&code| is_time_out(code))),
        [408, 504]
    );
}

#[tokio::test]
async fn the_user_can_judge_by_status_or_by_body() {
    let classify = |reply: &HttpReply| match (reply.status().as_u16(), reply.body()) {
        (200, b"ok: false") => Verdict::Poison,
        (409, _) => Verdict::Stored,
        _ => Verdict::Failed,
    };
    for (code, body, expected) in [
        (200, "ok: false", FallBack),
        (409, "", Success),
        (400, "", Failure),
    ] {
        let server = Mock::start(async move |_| (status(code), body));
        let outcome = post_once(Http::new(server.url("/")).classify(classify)).await;
        assert_eq!(outcome.response_type(), expected);
    }
}

#[tokio::test]
async fn a_reason_has_the_start_of_the_body_on_one_line() {
    let body = format!("no such\r\n\tfield \x1b{}", "é".repeat(1 << 20));
    let server = Mock::start(async |_| (status(422), body));
    let outcome = post_once(Http::new(server.url("/"))).await;
    let start = format!(
        "{} answered 422 Unprocessable Entity: no such field éé",
        server.url("")
    );
    assert!(text(&outcome).starts_with(&start), "{outcome:?}");
    assert!(text(&outcome).len() < 600);
}

#[tokio::test]
async fn retry_after_holds_back_every_request() {
    for code in [429, 503, 500] {
        let server = Mock::start(async move |_| (status(code), [("retry-after", "3600")]));
        let sink = Http::new(server.url("/"))
            .each(convert::bytes)
            .unwrap()
            .retry(one_try());
        for value in ["refused", "not sent"] {
            assert_eq!(send(&sink, [value]).await.types(), [Failure]);
        }
        assert_eq!(server.bodies(), ["refused"]);
    }
}

#[tokio::test]
async fn the_request_is_sent_again_once_retry_after_has_passed() {
    let server = Mock::start(async |post| match post.index {
        0 => (status(429), [("retry-after", "1")]).into_response(),
        _ => ().into_response(),
    });
    let sink = singly(Http::new(server.url("/")));
    let start = Instant::now();
    assert_eq!(send(&sink, ["{}"]).await.types(), [Success]);
    assert!(start.elapsed() >= Duration::from_secs(1));
}

fn statuses(reply: &HttpReply) -> Result<Vec<Result<(), BoxError>>, BoxError> {
    let codes = reply.json::<Vec<u16>>()?.into_iter();
    Ok(codes.map(|code| Verdict::of(code).because(code)).collect())
}

#[tokio::test]
async fn only_the_items_that_failed_are_sent_again() {
    let server = Mock::start(async |post| ["[201, 429, 400, 500]", "[200, 201]"][post.index]);
    let sink = Http::new(server.url("/"))
        .read_items(statuses)
        .json_array()
        .unwrap();
    let outcomes = send(&sink, ["1", "2", "3", "4"]).await;
    assert_eq!(outcomes.types(), [Success, Success, FallBack, Success]);
    let reason = format!("{} refused a message: 400", server.url(""));
    assert_eq!(outcomes[2].reason(), Some(&*reason));
    assert_eq!(server.bodies(), ["[1,2,3,4]", "[2,4]"]);
}

#[tokio::test]
async fn the_reader_sees_the_messages_of_its_request() {
    let server = Mock::start(async |_| "[3]");
    let sink = Http::new(server.url("/")).read_items(|reply| {
        let refused = reply.json::<Vec<i64>>()?;
        let numbers = reply.batch::<i64>()?;
        assert!(reply.batch::<String>().is_err());
        let results = numbers.values().zip(reply.datums()).map(|(number, datum)| {
            if refused.contains(number) {
                Verdict::Poison.because(String::from_utf8_lossy(datum.value()))
            } else {
                Ok(())
            }
        });
        Ok(results.collect())
    });
    let sink = sink
        .batch(convert::i64, |_| Ok(""))
        .unwrap()
        .chunks(2, 1000);
    let outcomes = send(&sink, ["1", "two", "2", "03", "4"]).await;
    assert_eq!(
        outcomes.types(),
        [Success, FallBack, Success, FallBack, Success]
    );
    assert!(outcomes[3].reason().unwrap().ends_with(": 03"));
}

/// Together they are larger than the memory that replies share.
#[tokio::test]
async fn many_large_replies_take_turns() {
    let body = bytes::Bytes::from(format!("[200]{}", " ".repeat(9 << 20)));
    let server = Mock::start(async |_| body);
    let http = Http::new(server.url("/")).timeout(Duration::from_secs(120));
    let http = http.read_items(|reply| {
        assert_eq!(reply.body().len(), 5 + (9 << 20));
        statuses(reply)
    });
    let sink = http.each(convert::bytes).unwrap().concurrency(16);
    assert_eq!(send(&sink, ["{}"; 16]).await.types(), [Success; 16]);
}

#[tokio::test]
async fn a_reply_that_cannot_be_read_acknowledges_nothing() {
    for (body, cause) in [
        ("[]".to_owned(), "the reply has 0 items for 1 messages"),
        (
            "[200, 200]".to_owned(),
            "the reply has 2 items for 1 messages",
        ),
        (
            "<html>Sign in".to_owned(),
            "answered 200 OK, but `read_items` failed",
        ),
    ] {
        let server = Mock::start(async |_| body);
        let outcome = post_once(Http::new(server.url("/")).read_items(statuses)).await;
        assert!(outcome.error().unwrap().contains(cause), "{outcome:?}");
    }
}

/// Fluent Bit's users got duplicates when a reply outgrew its buffer.
#[tokio::test]
async fn a_large_reply_is_no_failure() {
    let server = Mock::start(async |_| format!("[200]{}", " ".repeat(2 << 20)));
    let http = || Http::new(server.url("/"));
    for http in [http(), http().read_items(statuses)] {
        assert_eq!(post_once(http).await.response_type(), Success);
    }
}
