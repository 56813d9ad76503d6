use crate::input::Format::{Kcat, Lines, Records};

use super::support::{read, refusal, savings, values};

const START: &str = r#"{"topic":"orders","partition":2,"offset":41,"tstype":"create","ts":1738324800123,"broker":1"#;

#[test]
fn a_line_is_what_the_kafka_source_would_deliver() {
    for headers in [
        r#"["a","0","none",null,"a","1"]"#,
        r#"{"a":"1","none":null}"#,
        r#"{"a":["0","1"],"none":[null]}"#,
    ] {
        let line = format!(r#"{START},"headers":{headers},"key":"eu","payload":"{{\"n\": 1}}"}}"#);
        let request = read(line, Kcat).remove(0).request;
        assert_eq!(request.id, "input-orders:2:41-2-0");
        assert_eq!(request.keys, ["eu"]);
        assert_eq!(request.value, br#"{"n": 1}"#);
        assert_eq!(
            request.event_time.unwrap().to_string(),
            "2025-01-31T12:00:00.123Z"
        );
        let expected = [("a", "1"), ("none", ""), ("X-NF-Kafka-TopicName", "orders")];
        assert_eq!(
            request.headers,
            expected
                .map(|(name, value)| (name.into(), value.into()))
                .into()
        );
    }
}

#[test]
fn a_null_key_is_no_key_and_a_tombstone_is_empty() {
    let request = read(r#"{"ts":-1,"key":null,"payload":null}"#, Kcat)
        .remove(0)
        .request;
    assert!(request.keys.is_empty() && request.value.is_empty());
    assert!(request.event_time.unwrap().seconds > 1_700_000_000);
}

#[test]
fn a_binary_payload_keeps_its_bytes() {
    let request = read(
        b"{\"key\":\"k\xff\",\"payload\":\"\\u0000\xff\\n\xc3\"}",
        Kcat,
    )
    .remove(0)
    .request;
    assert_eq!(request.value, b"\0\xff\n\xc3");
    assert_eq!(request.keys, ["k\u{fffd}"]);
}

#[test]
fn decoded_payloads_and_kcats_own_remarks_are_taken() {
    let text =
        "{\"payload\": \"ö\"}\n% Reached end of topic orders [0]\n{\"payload\": {\"n\": 2}}\n";
    for file in savings(text) {
        assert_eq!(values(file, Kcat), ["ö", r#"{"n":2}"#]);
    }
}

#[test]
fn other_input_is_refused() {
    for (line, cause) in [
        ("tea", "run kcat with `-J`"),
        (r#"{"order": 1}"#, "there is no `payload`"),
        (r#"{"payload": "", "headers": ["a"]}"#, "`headers` must be"),
        (r#"{"payload": "", "ts": "soon"}"#, "is not a time"),
        (
            r#"{"payload": null, "payload_error": "no schema"}"#,
            "no schema",
        ),
    ] {
        let error = refusal(line, Kcat);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn the_other_formats_advise_it() {
    let line = [START.as_bytes(), b",\"key\":null,\"payload\":\"\xff\"}"].concat();
    assert!(refusal(&line, Records).contains("use `--format kcat`"));
    assert!(
        read(&line, Lines)[0]
            .warning(None)
            .unwrap()
            .contains("`--format kcat`")
    );
}
