use crate::input::Format::{Json, Records};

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
fn an_array_of_objects_draws_a_note() {
    let warning = |file| read(file, Json)[0].warning(Some(Json));
    assert!(warning("[\n {\"a\": 1}\n]").unwrap().contains("jq '.[]'"));
    assert_eq!(warning("[1, 2]"), None);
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
    assert!(refusal(r#"[{"order": 1}]"#, Records).contains("jq '.[]'"));
}
