#![cfg(feature = "dead-letters")]

use std::collections::BTreeMap;
use std::fs;

use chrono::DateTime;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use tempfile::tempdir;
use tokio::sync::{mpsc, oneshot};
use udsink::sinks::DeadLetters;
use udsink::testing::{self, Request};
use udsink::{Datum, Item, Server, ServerExtras, convert, convert::Bytes};

use crate::scratch::{keyed, store, texts, tree};

async fn line(request: impl Into<Request>) -> String {
    let dir = tempdir().unwrap();
    store(&DeadLetters::new(&dir).unwrap(), [request]).await;
    tree(&dir).remove("dead-letters.jsonl").unwrap()
}

/// What release 0.2.0 wrote for [`full_message`].
const VERSION_1: &str = concat!(
    r#"{"version":1,"id":"in-7-0","keys":["eu","a\nb"],"value_base64":"/wA=","#,
    r#""headers":{"shop":"Zürich"},"event_time":"2025-01-31T12:00:00.000000005Z","#,
    r#""user_metadata":{"audit":{"token":{"base64":"/g=="},"user":"ann"}},"#,
    r#""error":"not \"JSON\""}"#,
    "\n"
);

fn full_message() -> Request {
    keyed(&["eu", "a\nb"], [0xff, 0])
        .id("in-7-0")
        .header("shop", "Zürich")
        .event_time(DateTime::from_timestamp(1_738_324_800, 5).unwrap())
        .user_metadata("audit", "user", "ann")
        .user_metadata("audit", "token", [0xfe])
}

#[tokio::test]
async fn a_line_holds_the_whole_message_and_its_reason() {
    let request = full_message()
        .fallback_reason("not \"JSON\"")
        .fallback_kind("invalid_json");
    let expected = concat!(
        r#"{"version":2,"id":"in-7-0","keys":["eu","a\nb"],"value_base64":"/wA=","#,
        r#""headers":{"shop":"Zürich"},"event_time":"2025-01-31T12:00:00.000000005Z","#,
        r#""user_metadata":{"audit":{"token":{"base64":"/g=="},"user":"ann"}},"#,
        r#""error_kind":"invalid_json","error":"not \"JSON\""}"#,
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
            "version": 2, "id": "", "keys": [], "value_base64": "",
            "headers": {}, "user_metadata": {}, "error_kind": null, "error": null,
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
    let sink = DeadLetters::new(&dir).unwrap();
    let long = "../".repeat(5000);
    store(
        &sink.rotate_at(100),
        [keyed(&[&long], ""), keyed(&["\0"], "")],
    )
    .await;
    let keys = |text: String| text.parse::<Value>().unwrap()["keys"].take();
    let keys = Vec::from_iter(texts(&dir).into_iter().map(keys));
    assert_eq!(keys, [json!([long]), json!(["\0"])]);
}

fn any_message() -> impl Strategy<Value = Datum> {
    let text = || "(?s)(.|[\"\\\\\n\r\0\u{feff}\u{2028}]){0,6}";
    let bytes = || prop_oneof![vec(any::<u8>(), 0..40), text().prop_map(Vec::from)];
    let time = (-100_000_000_000..400_000_000_000_i64, 0..1_000_000_000_u32);
    let headers = btree_map(text(), text(), 0..3);
    let metadata = vec((text(), text(), bytes()), 0..3);
    let parts = (
        text(),
        vec(text(), 0..3),
        bytes(),
        headers,
        time,
        metadata,
        text(),
    );
    parts.prop_map(|(id, keys, value, headers, time, metadata, reason)| {
        let time = DateTime::from_timestamp(time.0, time.1).unwrap();
        let mut request = testing::request(value)
            .id("in-".to_owned() + &id)
            .keys(keys)
            .event_time(time);
        for (name, value) in headers {
            request = request.header(name, value);
        }
        for (group, key, value) in metadata {
            request = request.user_metadata(&group, &key, value);
        }
        request.fallback_reason(reason).into()
    })
}

#[tokio::test]
async fn udsink_run_replays_concatenated_files_of_both_versions_byte_for_byte() {
    let messages = vec(any_message(), 300).new_tree(&mut TestRunner::deterministic());
    let mut messages = messages.unwrap().current();
    let [letters, scratch] = [(); 2].map(|()| tempdir().unwrap());
    let sink = DeadLetters::new(&letters).unwrap().rotate_at(20_000);
    store(&sink, messages.clone()).await;
    assert!(texts(&letters).len() > 1);
    let input = scratch.path().join("dead.jsonl");
    fs::write(&input, texts(&letters).concat() + VERSION_1).unwrap();
    messages.push(full_message().into());

    let (record, mut replayed) = mpsc::unbounded_channel();
    let recorder = udsink::each(convert::bytes, move |item: Item<Bytes>| {
        std::future::ready(
            record
                .send(item.datum)
                .map_err(|_| "the test has ended".into()),
        )
    });
    let (_stop, stopped) = oneshot::channel::<()>();
    let server = Server::new(recorder)
        .with_socket_file(scratch.path().join("sink.sock"))
        .with_server_info_file(scratch.path().join("sinker-server-info"));
    tokio::spawn(server.start_until(stopped));
    let mut run = tokio::process::Command::from(udsink_testkit::udsink());
    run.args(["run", "--format", "records", "--input"])
        .arg(input);
    let run = run.arg("--socket-dir").arg(scratch.path()).output().await;
    assert!(run.as_ref().unwrap().status.success(), "{run:?}");

    let whole = |datum: &Datum| {
        let headers = BTreeMap::from_iter(datum.headers());
        let id = datum.id();
        let keys = Vec::from_iter(datum.keys());
        let rest = (datum.value(), datum.event_time(), datum.user_metadata());
        format!("{id:?} {keys:?} {headers:?} {rest:?}")
    };
    for sent in &messages {
        let again = replayed.try_recv().unwrap();
        assert_eq!(whole(&again), whole(sent));
        assert_eq!(again.user_metadata(), sent.user_metadata());
        assert_eq!(
            (again.identity(), again.fallback_reason()),
            (sent.identity(), None)
        );
    }
    assert!(replayed.is_empty());
}
