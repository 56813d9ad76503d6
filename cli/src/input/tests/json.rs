use crate::input::Format::{Json, JsonArray, Records};

use super::support::{read, refusal, savings, values};

#[test]
fn each_value_is_a_message_however_it_was_saved() {
    let file = "{\n  \"z\": 1.10,\n  \"a\": \"ö \"\n}\n[1,\n 2] \"x\"\n-1e3,7\nnull\n12\n";
    let expected = [
        r#"{"z":1.10,"a":"ö "}"#,
        "[1,2]",
        "\"x\"",
        "-1e3",
        "7",
        "null",
        "12",
    ];
    assert_eq!(values(file, Json), expected);
    let lines: Vec<_> = read(file, Json).iter().map(|entry| entry.line).collect();
    assert_eq!(lines, [1, 5, 6, 7, 7, 8, 9]);
    for file in savings("{\"a\": \"ö\"}\n12\n") {
        assert_eq!(values(file, Json), [r#"{"a":"ö"}"#, "12"]);
    }
}

#[test]
fn what_is_not_json_is_refused() {
    for (file, cause) in [
        (&b"hello"[..], "use `--format lines`"),
        (b"2025-01-31 started", "use `--format lines`"),
        (b"{\"a\": 1,}", "trailing comma"),
        (b"{\"a\": \"\xe9\"}", "save the file as UTF-8"),
        (b"[1, 2", "ends in the middle"),
    ] {
        let error = refusal(file, Json);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn an_array_is_split_on_request_with_every_digit() {
    let file = "[\n {\"id\": 9007199254740993},\n [1, 2], \"x\", null,\n 1.10]\n[]\n[7]\n";
    let expected = [
        r#"{"id":9007199254740993}"#,
        "[1,2]",
        "\"x\"",
        "null",
        "1.10",
        "7",
    ];
    for file in savings(file) {
        assert_eq!(values(file, JsonArray), expected);
    }
    let lines: Vec<_> = read(file, JsonArray)
        .iter()
        .map(|entry| entry.line)
        .collect();
    assert_eq!(lines, [2, 3, 3, 3, 4, 6]);
}

#[test]
fn what_is_not_a_whole_array_is_not_split() {
    for (file, cause) in [
        (r#"{"orders": [1]}"#, "this is not a JSON array"),
        ("7", "this is not a JSON array"),
        ("[1, 2", "ends before its array's `]`"),
        ("[1] 2", "there is more after the array"),
        ("[1x]", "this is not a JSON value"),
    ] {
        let error = refusal(file, JsonArray);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn records_advises_it_for_an_event() {
    for event in [
        "{\n \"order\": 1\n}",
        r#"{"id": 1}"#,
        r#"{"version": "v2"}"#,
    ] {
        let error = refusal(event, Records);
        assert!(
            error.ends_with("use `--format json`") && !error.contains("lines"),
            "{error}"
        );
    }
    assert!(refusal(r#"[{"order": 1}]"#, Records).contains("`--format json-array`"));
}
