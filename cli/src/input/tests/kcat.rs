use crate::input::Format::{Kcat, Records};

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
        let request = read(line, Kcat).remove(0).request();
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
        .request();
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
    .request();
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
        (
            r#"{"key": null, "key_error": "x", "payload": 1}"#,
            "`-s value=avro`",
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
    assert!(refusal(&line, None).contains("`--format kcat`"));
}

/// kcat writes a key or payload as `null`, as a string of raw bytes, or as the JSON that `-s` made.
#[test]
fn every_mix_of_raw_and_decoded_parts_is_read() {
    let keys: [(&[u8], &[&str]); 6] = [
        (b"null", &[]),
        (b"\"\"", &[""]),
        (b"\"eu\"", &["eu"]),
        (b"\"\\u0000\xff\"", &["\0\u{fffd}"]),
        (br#"{"id": 7},"key_schema_id":1"#, &[r#"{"id":7}"#]),
        (br#"7,"key_schema_id":1"#, &["7"]),
    ];
    let payloads: [(&[u8], &[u8]); 8] = [
        (b"null", b""),
        (b"\"tea\"", b"tea"),
        (b"\"\\u0000\xe2\\\"\xff\"", b"\0\xe2\"\xff"),
        (
            br#"{"id": 9007199254740993},"value_schema_id":2"#,
            br#"{"id":9007199254740993}"#,
        ),
        (br#"[1, 2],"value_schema_id":2"#, b"[1,2]"),
        (br#"1.50,"value_schema_id":2"#, b"1.50"),
        (br#"true,"value_schema_id":2"#, b"true"),
        (br#""\u00F6","value_schema_id":2"#, "ö".as_bytes()),
    ];
    let headers: [&[u8]; 3] = [b"", br#","headers":[]"#, b",\"headers\":[\"h\",\"\xfe\"]"];
    for (key, expected_keys) in keys {
        for (payload, expected_value) in payloads {
            for headers in headers {
                let line = [
                    START.as_bytes(),
                    headers,
                    b",\"key\":",
                    key,
                    b",\"payload\":",
                    payload,
                    b"}\n",
                ];
                let request = read(line.concat(), Kcat).remove(0).request();
                assert_eq!(request.keys, expected_keys);
                assert_eq!(request.value, expected_value);
            }
        }
    }
}
