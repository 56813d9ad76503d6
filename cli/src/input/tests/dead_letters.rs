use crate::input::Entry;
use crate::input::Format::Records;

use super::support::{read, refusal};

const LETTER: &str = concat!(
    r#"{"version":1,"id":"in-7-0","keys":["eu","","\u0000 "],"value_base64":"/wAKIA==","#,
    r#""headers":{"":" x "},"event_time":"1969-12-31T23:59:59.000000001Z","#,
    r#""user_metadata":{"empty":{},"g":{"raw":{"base64":"/v8="},"text":"é"}},"error":"why\n"}"#,
    "\n",
);

#[test]
fn a_dead_letter_is_its_message_byte_for_byte() {
    let entries = read(LETTER.repeat(2), Records);
    assert_eq!(entries[0].request(), entries[1].request());
    let request = &entries[0].request();
    assert_eq!(request.id, "in-7-0");
    assert_eq!(request.keys, ["eu", "", "\0 "]);
    assert_eq!(request.value, b"\xff\0\n ");
    assert_eq!(request.headers[""], " x ");
    let time = request.event_time.unwrap();
    assert_eq!((time.seconds, time.nanos), (-1, 1));
    let groups = &request.metadata.as_ref().unwrap().user_metadata;
    assert_eq!(groups["g"].key_value["raw"], b"\xfe\xff");
    assert_eq!(groups["g"].key_value["text"], "é".as_bytes());
    assert!(groups["empty"].key_value.is_empty());
}

#[test]
fn the_second_version_gives_the_same_message_as_the_first() {
    for kind in [r#""json""#, "null"] {
        let letter = LETTER.replace(
            r#""version":1"#,
            &format!(r#""version":2,"error_kind":{kind}"#),
        );
        let parts = |entry: &Entry| (entry.line, entry.request());
        let entries = |text: &str| Vec::from_iter(read(text, Records).iter().map(parts));
        assert_eq!(entries(&letter), entries(LETTER));
    }
}

#[test]
fn a_dead_letter_may_have_nothing_in_it() {
    let letter = r#"{"version":1,"id":"","keys":[],"value_base64":"","headers":{},"user_metadata":{},"error":null}"#;
    let request = read(letter, Records).remove(0).request();
    assert_eq!((&*request.id, &*request.value), ("input-1-0", &[][..]));
}

#[test]
fn a_time_in_the_far_future_is_kept() {
    // What the engine makes of a Kafka time that is in microseconds.
    let letter = r#"{"version":1,"value_base64":"","event_time":"+57055-04-01T00:00:00Z"}"#;
    let time = read(letter, Records)[0].request().event_time.unwrap();
    assert_eq!(time.seconds / 31_556_952 + 1970, 57055);
}

#[test]
fn a_later_version_is_refused_whatever_its_fields() {
    let error = refusal(r#"{"body": "", "version": 3}"#, Records);
    assert!(
        error.contains("`version` 3, and this udsink reads up to version 2"),
        "{error}"
    );
    for (record, cause) in [
        (r#"{"version": 0, "value": 1}"#, "`version` must be from 1"),
        (r#"{"error": {}, "value": 1}"#, "`error` must be a string"),
        (
            r#"{"value": 1, "user_metadata": {"g": {"k": {"base64": "*"}}}}"#,
            "`user_metadata` must be",
        ),
    ] {
        assert!(refusal(record, Records).contains(cause), "{record}");
    }
}
