use crate::input::Format::Records;

use super::support::{read, reader, savings, values};

#[test]
fn every_field_reaches_the_message() {
    let record = r#"{"id": "a-1", "keys": ["eu", 7], "value": "é\n", "headers": {"try": 1.50},
        "event_time": "2025-01-31T13:00:00.25+01:00", "watermark": -1,
        "user_metadata": {"audit": {"user": "ann"}}}"#;
    let request = read(record, Records).remove(0).request();
    assert_eq!(request.id, "a-1");
    assert_eq!(request.keys, ["eu", "7"]);
    assert_eq!(request.value, "é\n".as_bytes());
    assert_eq!(request.headers["try"], "1.50");
    let times = [request.event_time, request.watermark].map(|time| time.unwrap().to_string());
    assert_eq!(
        times,
        ["2025-01-31T12:00:00.250Z", "1969-12-31T23:59:59.999Z"]
    );
    let groups = request.metadata.unwrap().user_metadata;
    assert_eq!(groups["audit"].key_value["user"], b"ann");
}

#[test]
fn a_value_is_a_string_any_json_or_base64() {
    let file = r#"
        {"value": ""}
        {"value": null}
        {"value": {"z": 12345678901234567890123, "a": [1.10, "x \" \\", true]}}
        {"value_base64": "aGk="}
        {"value_base64": "aG\nk", "value": null, "id": null, "keys": null}"#;
    let json = r#"{"z":12345678901234567890123,"a":[1.10,"x \" \\",true]}"#;
    assert_eq!(values(file, Records), ["", "null", json, "hi", "hi"]);
}

#[test]
fn however_a_file_was_saved_or_laid_out_its_values_are_the_same() {
    let mut files = savings("{\"value\": \"ö\"}\n{\"value\": {\"n\": 2}}\n");
    files.extend(
        [
            r#"[{"value": "ö"}, {"value": {"n": 2}}]"#,
            r#"{"value": "\u00f6"},{"value": {"n": 2}},"#,
            "[\n {\n  \"value\": \"ö\"\n },\n {\n  \"value\": {\n   \"n\": 2\n  }\n }\n]\n",
        ]
        .map(Vec::from),
    );
    for file in files {
        assert_eq!(values(file, Records), ["ö", r#"{"n":2}"#]);
    }
}

#[test]
fn a_time_is_the_same_however_it_is_written() {
    for time in [
        r#""2025-01-31 12:00:00z""#,
        r#""2025-01-31T17:30:00+0530""#,
        "1738324800000",
        "1738324800000.0",
        "1.7383248e12",
        r#""1738324800000""#,
    ] {
        let entries = read(format!(r#"{{"value": 1, "event_time": {time}}}"#), Records);
        let read = entries[0].request().event_time.unwrap();
        assert_eq!(read.to_string(), "2025-01-31T12:00:00Z", "{time}");
    }
}

#[test]
fn a_record_keeps_the_line_on_which_it_starts() {
    let entries = read("\n{\n\"value\": 1\n}\r\n\n{\"value\": 2}", Records);
    assert_eq!([entries[0].line, entries[1].line], [2, 6]);
}

#[test]
fn a_bad_record_is_named_by_its_line_and_cause() {
    for (record, cause) in [
        ("hello", "a record is a JSON object"),
        ("# note", "JSON has no comments"),
        (r#"{"value": 1, "watermark": "20250131"}"#, "is not a time"),
        ("{}", "needs `value` or `value_base64`"),
        (r#"{"order": 1}"#, "unknown field `order`"),
        (r#"{"value": 1, "value": 2}"#, "duplicate field `value`"),
        (r#"{"value": 1, "value_base64": ""}"#, "not both"),
        (r#"{"value_base64": "*"}"#, "is not base64"),
        (r#"{"value": "\ud800"}"#, "half of a surrogate pair"),
        (r#"{"value": 1,}"#, "not valid JSON: trailing comma"),
        ("{\"value\": \"a\n\"}", "the line ends inside a string"),
        ("{\"value\": 1\n{\"value\": 2}", "on line 3"),
        (r#"{"value": 1"#, "ends in the middle of this record"),
        (r#"{"value": 1, "id": ""}"#, "`id` must be"),
        (r#"{"value": 1, "keys": [[]]}"#, "`keys` must be"),
        (r#"{"value": 1, "headers": []}"#, "`headers` must be"),
        (
            r#"{"value": 1, "user_metadata": {"a": 1}}"#,
            "`user_metadata` must be",
        ),
        (
            r#"{"value": 1, "event_time": "2025-01-31 12:00"}"#,
            "has no time zone",
        ),
        (
            r#"{"value": 1, "event_time": "01/02/2025"}"#,
            "is not a time",
        ),
        (
            r#"{"value": 1, "watermark": 1738324800}"#,
            "seems to be in seconds",
        ),
        (
            r#"{"value": 1, "watermark": 1738324800000000}"#,
            "is out of range",
        ),
    ] {
        let mut reader = reader(format!("{{\"value\": 0}}\n{record}"), Records);
        let error = reader.nth(1).unwrap().unwrap_err().to_string();
        assert!(
            error.starts_with("line 2: ") && error.contains(cause),
            "{error}"
        );
        assert!(reader.next().is_none());
    }
}

#[test]
fn a_bad_file_is_refused() {
    let deep = format!("{{\"value\": {}", "[".repeat(100_000));
    for (file, cause) in [
        (&b"{\"value\": \"\xe9\"}"[..], "save the file as UTF-8"),
        (b"[{\"value\": 1}", "ends before its array's `]`"),
        (b"[] {}", "there is more after the array"),
        (deep.as_bytes(), "ends in the middle of this record"),
    ] {
        let error = reader(file, Records)
            .find_map(Result::err)
            .unwrap()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn system_metadata_is_sent_beside_the_retry_count() {
    let record = r#"{"value": 1, "system_metadata":
        {"tracing": {"traceparent": "00-ab"}, "sink": {"retry_count": 9, "other": "x"}}}"#;
    let metadata = read(record, Records).remove(0).request().metadata.unwrap();
    let groups = metadata.sys_metadata;
    assert_eq!(groups["tracing"].key_value["traceparent"], b"00-ab");
    assert_eq!(groups["sink"].key_value["retry_count"], b"0");
    assert_eq!(groups["sink"].key_value["other"], b"x");
}
