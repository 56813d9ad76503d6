//! Replies of 2xx that may not have stored the messages.

use udsink::ResponseType::{FallBack, Success};
use udsink::sinks::{Http, HttpReply, Verdict};
use udsink::testing::{request, send};
use udsink_testkit::Mock;

use crate::support::{one_try, post_once, status};

fn answering(code: u16, body: impl Into<Vec<u8>>) -> Mock {
    let body = body.into();
    Mock::start(async move |_| (status(code), body))
}

#[tokio::test]
async fn a_2xx_that_seems_to_refuse_is_diverted_once_with_the_reply() {
    let long = format!(r#"[{{"items":"{}","errors":true}}]"#, "x".repeat(200_000));
    for (code, body) in [
        (207, "<multistatus/>"),
        (200, r#"{"took":3,"errors":true,"items":[]}"#),
        (200, r#"{"data":null,"errors":[{"message":"no"}]}"#),
        (200, r#"{"errors":2}"#),
        (200, r#"{"id":1,"id":1,"\u006fk":false}"#),
        (200, "\u{feff}\r\n{ \"ok\" : false }\r\n"),
        (200, "{\"ok\":true}\n{\"ok\":false}\n"),
        (202, r#"{"status":"error"}"#),
        (200, r#"{"status":"ERROR"}"#),
        (200, r#"{"jsonrpc":"2.0","error":{"code":-32600}}"#),
        (200, r#"[{"status":202},{"status":400,"error":"too old"}]"#),
        (200, r#"[null,{"success":false}]"#),
        (200, r#"{"FailedRecordCount":1,"Records":[]}"#),
        (200, r#"{"insertErrors":[{"index":0}]}"#),
        (200, r#"{"partialSuccess":{"rejectedLogRecords":"1"}}"#),
        (200, r#"{"partialSuccess":{"rejectedSpans":2}}"#),
        (200, &long),
    ] {
        let server = answering(code, body);
        let http = || Http::new(server.url("/"));
        for http in [http(), http().classify(HttpReply::verdict)] {
            let outcomes = send(&http.json_array().unwrap(), ["1", "2", "3"]).await;
            assert_eq!(outcomes.types(), [FallBack; 3], "{body:.80}");
            assert_eq!(outcomes[2].reason_kind(), Some("maybe_stored"));
            let reason = outcomes[2].reason().unwrap();
            let words = body.split_whitespace().last().unwrap();
            assert!(reason.contains(&format!("{words:.40}")), "{reason}");
            assert!(reason.contains("`classify`") && reason.contains("`read_items`"));
        }
        assert_eq!(server.bodies(), ["[1,2,3]"; 2]);

        let by_item = http().read_items(|_| Ok(vec![Ok(())]));
        for http in [http().classify(|_| Verdict::Stored), by_item] {
            assert_eq!(post_once(http).await.response_type(), Success);
        }
    }
}

#[tokio::test]
async fn a_refusal_in_latin_1_is_seen_too() {
    let server = answering(200, b"{\"error\":\"donn\xe9es invalides\"}");
    let outcome = post_once(Http::new(server.url("/"))).await;
    assert_eq!(outcome.reason_kind(), Some("maybe_stored"));
}

#[tokio::test]
async fn a_message_that_the_reply_repeats_is_posted_once() {
    for (code, expected) in [(201, Success), (200, FallBack), (202, FallBack)] {
        let server = Mock::start(async move |post| (status(code), post.body));
        let sink = Http::new(server.url("/")).json_lines().unwrap();
        let outcomes = send(&sink, [r#"{"job":7,"status":"error"}"#, "{}"]).await;
        assert_eq!(outcomes.types(), [expected; 2]);
        assert_eq!(server.received().len(), 1);
    }
}

#[tokio::test]
async fn a_web_page_is_a_failure() {
    for body in [
        "\n<!DOCTYPE html><title>Sign in</title>",
        "<HTML lang=en>",
        "\u{feff}<!-- (c) Acme -->\r\n<!-- <p> -->\r\n<!doctype html>",
        r#"<?xml version="1.0"?><!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0 Strict//EN">"#,
    ] {
        let server = answering(200, body);
        let outcome = post_once(Http::new(server.url("/"))).await;
        assert!(outcome.error().unwrap().contains("a web page"), "{body}");
    }
}

#[tokio::test]
async fn any_other_2xx_is_stored() {
    for body in [
        "ok",
        "{not JSON",
        "[false]",
        "<p>Thanks</p>",
        "<!-- never closed <html>",
        r#"<?xml version="1.0"?><ok/>"#,
        r#"{"ok":true,"success":1,"status":200,"error":null,"errors":false}"#,
        r#"{"error":"","errors":[ ]}"#,
        r#"{"error":0,"errors":{}}"#,
        r#"{"created":{"ok":false,"error":"only a field of the message"}}"#,
        r#"[{"status":202},{"success":true,"errors":[]}]"#,
        r#"{"FailedRecordCount":0,"insertErrors":[],"partialSuccess":{}}"#,
        r#"{"partialSuccess":{"rejectedSpans":"0","errorMessage":"a warning"}}"#,
    ] {
        let server = answering(200, body);
        let outcome = post_once(Http::new(server.url("/"))).await;
        assert_eq!(outcome.response_type(), Success, "{body}");
    }
}

#[tokio::test]
async fn a_message_that_waits_for_the_budget_is_not_posted_again() {
    let server = answering(200, r#"{"ok":false}"#);
    let sink = Http::new(server.url("/")).json_lines().unwrap();
    let sink = sink.retry(one_try());
    let batch = Vec::from_iter((0..1100).map(|number| request(number.to_string())));
    let outcomes = send(&sink, batch.clone()).await;
    let held = batch.into_iter().zip(outcomes);
    let held = Vec::from_iter(held.filter_map(|(one, end)| end.is_failure().then_some(one)));
    assert!(!held.is_empty());
    let posted = server.received().len();
    send(&sink, held).await;
    assert_eq!(server.received().len(), posted);
}
