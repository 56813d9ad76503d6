//! Retries, routes and breaches.

use serde_json::json;

use crate::scratch::{Exits, Scratch, json_lines};

const ALL_ROLES: &str = "--fallback SCRIPTED --on-success SCRIPTED -- SCRIPTED";

#[test]
fn each_status_takes_its_route() {
    let scratch = Scratch::new();
    let input = "ok\nconfirm\nconfirm paid\nfallback\nserve\nnack\n";
    let printed = scratch.run(ALL_ROLES, input).exits(1);
    let statuses = [
        "success",
        "on_success",
        "on_success",
        "fallback",
        "serve",
        "nack",
    ];
    assert_eq!(
        scratch.results(),
        statuses.map(|status| format!("{status}/1"))
    );
    assert_eq!(
        scratch.got("on-success", "value"),
        json!([["confirm", "paid"]])
    );
    assert_eq!(scratch.got("fallback", "id"), json!([["input-4-0"]]));
    printed
        .says("6 messages in")
        .says("1 success stored 2 on_success")
        .says("1 fallback sent to the fallback sink")
        .says("1 nack not stored");
    assert!(!printed.out.contains("fallback:"));
    assert_eq!((scratch.departed(), scratch.closed()), (3, 3));
}

#[test]
fn a_new_message_replaces_the_value_and_the_keys_alone() {
    let scratch = Scratch::new();
    let record = r#"{"id": "a", "keys": ["eu"], "value": "confirm paid", "headers": {"h": "1"},
        "event_time": 1000, "watermark": 500, "user_metadata": {"audit": {"user": "ann"}}}"#;
    scratch
        .run(&format!("--format records {ALL_ROLES}"), record)
        .exits(0);
    let mut message = json!({
        "id": "a", "keys": ["eu"], "value": "confirm paid", "size": 12, "headers": {"h": "1"},
        "event_time": "1970-01-01T00:00:01Z", "watermark": "1970-01-01T00:00:00.500Z",
        "user_metadata": {"audit.user": "ann"}, "retry_count": 0, "system_groups": 1,
    });
    assert_eq!(scratch.batches("primary"), [[message.clone()]]);
    message["value"] = json!("paid");
    message["size"] = json!(4);
    message["keys"] = json!([]);
    assert_eq!(scratch.batches("on-success"), [[message]]);
}

#[test]
fn only_failed_messages_are_sent_again_and_before_the_next_batch() {
    let scratch = Scratch::new();
    let printed = scratch
        .run("--batch-size 3 -- SCRIPTED", "flaky 2\nok\n\nflaky 1\nok\n")
        .exits(0);
    let values = json!([
        ["flaky 2", "ok", "flaky 1"],
        ["flaky 2", "flaky 1"],
        ["flaky 2"],
        ["ok"]
    ]);
    assert_eq!(scratch.got("primary", "value"), values);
    assert_eq!(
        scratch.got("primary", "retry_count"),
        json!([[0, 0, 0], [1, 1], [2], [0]])
    );
    let row = json!({"id": "input-3-0", "line": 4, "status": "success", "attempts": 2, "error": "down: 1"});
    assert_eq!(json_lines(&scratch.read("results"))[2], row);
    printed.says("2 retried");
}

#[test]
fn on_failure_decides_when_the_retries_run_out() {
    for (action, input, status, results) in [
        ("stop", "fail\nok", 1, &["failed/3"][..]),
        ("drop", "fail\nok", 0, &["dropped/3", "success/1"]),
        ("fallback", "fail\nok", 0, &["fallback/3", "success/1"]),
        ("fallback", "fail|fail\nok", 1, &["failed/3"]),
        ("stop", "confirm|fail", 1, &["failed/1"]),
    ] {
        let scratch = Scratch::new();
        let words = format!("--batch-size 1 --retries 2 --on-failure {action} {ALL_ROLES}");
        let printed = scratch.run(&words, input).exits(status);
        assert_eq!(scratch.results(), results, "{action} {input}");
        assert_eq!(
            printed.err.contains("line 1 ran out of retries"),
            status == 1
        );
    }
}

#[test]
fn the_summary_has_the_commonest_errors() {
    let scratch = Scratch::new();
    let input = "fail a\nfail \x1b[2J\nfail \x1b[2J\nfail c\nfail d\nfail e\n";
    scratch
        .run("--on-failure drop -- SCRIPTED", input)
        .exits(0)
        .says(
            "errors 2 down: \\u{1b}[2J (first on line 2) 1 down: a (first on line 1) \
         1 down: c (first on line 4) 2 others",
        );
}

#[test]
fn reasons_are_in_the_results_and_the_summary_but_not_on_the_wire() {
    let input = "poison old\npoison \x1b[2J\npoison \x1b[2J\nfallback\nfail disk\nok\n";
    for (sinks, status) in [(ALL_ROLES, 0), ("-- SCRIPTED", 1)] {
        let scratch = Scratch::new();
        let printed = scratch
            .run(&format!("--on-failure fallback {sinks}"), input)
            .exits(status);
        let rows = json_lines(&scratch.read("results"));
        let reasons: Vec<_> = rows.iter().map(|row| &row["reason"]).collect();
        assert_eq!(
            json!(reasons),
            json!(["old", "\x1b[2J", "\x1b[2J", null, "down: disk", null])
        );
        printed.says("reasons for the fallback 2 \\u{1b}[2J (first on line 2) 1 old");
        if sinks == ALL_ROLES {
            assert_eq!(
                scratch.got("fallback", "system_groups"),
                json!([[1, 1, 1, 1, 1]])
            );
        }
    }
}

#[test]
fn messages_with_no_sink_to_go_to_are_printed_as_text() {
    let scratch = Scratch::new();
    let printed = scratch
        .run("-- SCRIPTED", "fallback \x1b[2J\nconfirm paid\nfallback\n")
        .exits(1);
    let lines = "fallback: input-1-0 [] fallback \\u{1b}[2J\non-success: input-2-0 [] paid\n";
    assert!(printed.out.contains(lines), "{}", printed.out);
    assert_eq!(
        printed
            .err
            .matches("unless `sink.fallback` is configured")
            .count(),
        1
    );
    printed
        .says("unless `sink.onSuccess` is configured")
        .says("on_success stored, and printed")
        .says("fallback not stored, but printed");
}

#[test]
fn a_message_that_ends_in_no_sink_fails_the_run_at_its_end() {
    for (flags, script, printed_as) in [
        ("", "fallback", Some("fallback")),
        ("--on-failure fallback ", "fail", Some("fallback")),
        ("", "nack", Some("nack")),
        ("--fallback SCRIPTED ", "nack", Some("nack")),
        ("--fallback SCRIPTED ", "fallback|nack", Some("nack")),
        ("--fallback SCRIPTED ", "fallback", None),
        ("--on-failure drop ", "fail", None),
        ("", "confirm", None),
        ("", "serve", None),
    ] {
        let scratch = Scratch::new();
        let printed = scratch
            .run(
                &format!("--batch-size 1 {flags}-- SCRIPTED"),
                &format!("{script}\nok"),
            )
            .exits(printed_as.is_some().into());
        assert_eq!(scratch.results()[1], "success/1");
        if let Some(label) = printed_as {
            printed.says("error: 1 of 2 messages ended in no sink");
            let line = format!("{label}: input-1-0 [] {script}\n");
            assert!(printed.out.contains(&line), "{}", printed.out);
        }
    }
}

#[test]
fn the_error_that_ends_a_run_is_shown_with_its_remedy() {
    let cause = "x".repeat(300);
    Scratch::new()
        .run(ALL_ROLES, &format!("fallback\nfail {cause} remedy"))
        .exits(1)
        .says("line 2 ran out of retries")
        .says(&format!("Its last error: down: {cause} remedy"));
}

#[test]
fn a_breach_is_named_with_its_ids_and_fails_its_batch() {
    for (script, role, breach) in [
        ("forget", "primary", r#"missing: ["input-4-0"]"#),
        ("twice", "primary", r#"repeated: ["input-4-0"]"#),
        (
            "misname x",
            "primary",
            r#"missing: ["input-4-0"]; unknown: ["x"]"#,
        ),
        (
            "status 9",
            "primary",
            r#"unknown status 9, which the engine takes for success, for ["input-4-0"]"#,
        ),
        (
            "fallback|fallback",
            "fallback",
            r#"FALLBACK, which only the primary sink may, for ["input-4-0"]"#,
        ),
        (
            "confirm|serve",
            "on-success",
            "SERVE, which only the primary sink may",
        ),
        ("confirm|forget", "on-success", r#"missing: ["input-4-0"]"#),
    ] {
        let scratch = Scratch::new();
        let input = format!("ok\nok\nok\n{script}\nok\n");
        let printed = scratch
            .run(&format!("--batch-size 2 {ALL_ROLES}"), &input)
            .exits(1);
        printed
            .says(&format!("the {role} sink broke the contract"))
            .says(breach);
        assert_eq!(
            scratch.results(),
            ["success/1", "success/1", "failed/1", "failed/1"]
        );
        assert_eq!(scratch.departed(), 3);
    }
}

#[test]
fn results_that_start_as_acknowledgements_in_order_are_still_checked() {
    for (order, last, results, complaint) in [
        ("0,1,2", "ok", ["success/1"; 3], ""),
        ("0,2,1", "ok", ["success/1"; 3], ""),
        (
            "0,1,2",
            "nack",
            ["success/1", "success/1", "nack/1"],
            "1 of 3",
        ),
        ("0,1", "ok", ["failed/1"; 3], r#"missing: ["input-3-0"]"#),
        (
            "0,1,2,0",
            "ok",
            ["failed/1"; 3],
            r#"repeated: ["input-1-0"]"#,
        ),
    ] {
        let scratch = Scratch::new();
        let mut run = scratch.run("-- SCRIPTED", &format!("ok\nok\n{last}\n"));
        let status = i32::from(!complaint.is_empty());
        run.env("SCRIPTED_ORDER", order)
            .exits(status)
            .says(complaint);
        assert_eq!(scratch.results(), results, "{order}");
    }
}

#[test]
fn attempts_are_counted_in_a_batch_that_a_breach_ends() {
    let scratch = Scratch::new();
    scratch.run(ALL_ROLES, "flaky 2\nconfirm|twice\n").exits(1);
    assert_eq!(scratch.results(), ["failed/3", "failed/1"]);
}
