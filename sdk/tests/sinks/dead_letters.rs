#![cfg(feature = "dead-letters")]

use chrono::DateTime;
use serde_json::{Value, json};
use tempfile::tempdir;
use udsink::sinks::DeadLetters;
use udsink::testing::{self, Request};
use udsink::{Datum, convert::Bytes};

use crate::scratch::{keyed, store, texts, tree};

async fn line(request: impl Into<Request>) -> String {
    let dir = tempdir().unwrap();
    store(&DeadLetters::new(&dir).unwrap(), [request]).await;
    tree(&dir).remove("dead-letters.jsonl").unwrap()
}

#[tokio::test]
async fn a_line_holds_the_whole_message_and_its_reason() {
    let request = keyed(&["eu", "a\nb"], [0xff, 0])
        .id("in-7-0")
        .header("shop", "Zürich")
        .event_time(DateTime::from_timestamp(1_738_324_800, 5).unwrap())
        .user_metadata("audit", "user", "ann")
        .user_metadata("audit", "token", [0xfe])
        .fallback_reason("not \"JSON\"");
    let expected = concat!(
        r#"{"version":1,"id":"in-7-0","keys":["eu","a\nb"],"value_base64":"/wA=","#,
        r#""headers":{"shop":"Zürich"},"event_time":"2025-01-31T12:00:00.000000005Z","#,
        r#""user_metadata":{"audit":{"token":{"base64":"/g=="},"user":"ann"}},"#,
        r#""error":"not \"JSON\""}"#,
        "\n"
    );
    assert_eq!(line(request).await, expected);
}

#[tokio::test]
async fn a_message_with_nothing_in_it_has_no_time_and_no_reason() {
    let empty = Datum::decode(Bytes::new()).unwrap();
    assert_eq!(
        line(empty).await.parse::<Value>().unwrap(),
        json!({
            "version": 1, "id": "", "keys": [], "value_base64": "",
            "headers": {}, "user_metadata": {}, "error": null,
        })
    );
}

#[tokio::test]
async fn a_year_outside_rfc_3339_is_kept_with_a_sign() {
    for (seconds, text) in [
        (1_738_324_800_000, "+57055-04-28T00:00:00.000000000Z"),
        (-62_198_755_200, "-0001-01-01T00:00:00.000000000Z"),
    ] {
        let time = DateTime::from_timestamp(seconds, 0).unwrap();
        let line = line(testing::request("").event_time(time)).await;
        assert_eq!(line.parse::<Value>().unwrap()["event_time"], text);
    }
}

#[tokio::test]
async fn keys_that_no_file_could_be_named_after_are_stored_and_rotated() {
    let dir = tempdir().unwrap();
    let (sink, long) = (DeadLetters::new(&dir).unwrap(), "../".repeat(5000));
    store(
        &sink.rotate_at(100),
        [keyed(&[&long], ""), keyed(&["\0"], "")],
    )
    .await;
    let keys = |text: String| text.parse::<Value>().unwrap()["keys"].take();
    let keys = Vec::from_iter(texts(&dir).into_iter().map(keys));
    assert_eq!(keys, [json!([long]), json!(["\0"])]);
}
