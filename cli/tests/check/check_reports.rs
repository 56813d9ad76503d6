//! What a failure says, on the terminal and in files.

use serde_json::{Value, json};

use crate::support::{Scratch, has};

fn repeat_line(text: &str) -> &str {
    let line = text
        .lines()
        .find_map(|line| line.trim().strip_prefix("repeat: "));
    line.expect(text)
}

#[test]
fn a_failure_tells_the_whole_story() {
    let text = Scratch::new().check("--only batch -- ./sink batch/500", 1);
    has(
        &text,
        &[
            "FAIL  MUST   batch/500\n",
            "500 messages from \"check-",
            "got:    a batch needs one result for each id; missing: [\"check-",
            "engine: The engine stops",
            "stderr: broken-sink: starting <&>",
            "repeat: udsink check --only batch/500 -- ./sink batch/500\n",
            "FAILED: 5 passed, 1 failed",
            "did not look at the destination",
        ],
    );
    assert!(text.ends_with("run `udsink verify`\n"), "{text}");
}

#[test]
fn the_command_in_a_failure_repeats_it() {
    let scratch = Scratch::new();
    scratch.write("my input", "{\"value\":\"it's\"}");
    let sink = r#"sh -c 'exec ./sink "$FAULT"'"#;
    let flags = "--input 'my input' --format records --roles 'fallback, on-success' \
        --timeout 1m --socket-dir 'a dir' --env FAULT=stop/exit-status --only stop,eot/sent";
    let text = scratch.check(&format!("{flags} -- {sink}"), 0);
    let again = scratch.run(repeat_line(&text), 1);
    has(
        &again,
        &["exit status: 143", "`it's`", "FAILED: 0 passed, 1 failed"],
    );
    assert_eq!(repeat_line(&again), repeat_line(&text));
}

#[test]
fn a_variable_that_was_passed_on_is_not_shown() {
    let line = "env TOKEN=hunter2 udsink check --env TOKEN --only batch/1 -- ./sink batch/1";
    let text = Scratch::new().run(line, 1);
    assert!(
        text.contains("--env TOKEN ") && !text.contains("hunter2"),
        "{text}"
    );
}

#[test]
fn a_sink_s_text_cannot_drive_the_terminal() {
    let scratch = Scratch::new();
    scratch.write("input", r#"{"do":"failure","text":"\u001b[2J\u202e"}"#);
    let sink = r#"sh -c 'printf "a\rb\033]0;title\007\n" >&2; exec ./sink batch/500'"#;
    let text = scratch.check(
        &format!("--input input --only batch/1,batch/500 -- {sink}"),
        1,
    );
    has(&text, &[r"\u{1b}[2J\u{202e}", r"stderr: a\rb"]);
    assert!(text.chars().all(|c| c == '\n' || !c.is_control()), "{text}");
}

#[test]
fn the_files_hold_every_verdict() {
    let scratch = Scratch::new();
    let words = "--only 'batch/1,batch/5*' --skip batch/5000 --json r.json --junit r.xml";
    scratch.check(&format!("{words} -- ./sink batch/500"), 1);

    let report: Value = serde_json::from_str(&scratch.read("r.json")).unwrap();
    assert_eq!(
        (&report["passed"], &report["profile"]),
        (&json!(false), &json!("sink"))
    );
    let cases = report["cases"].as_array().unwrap();
    let verdicts: Value = cases
        .iter()
        .map(|case| json!([case["id"], case["verdict"]]))
        .collect();
    let due = [
        ["batch/1", "passed"],
        ["batch/500", "failed"],
        ["batch/5000", "skipped"],
    ];
    assert_eq!(verdicts, json!(due));
    assert_eq!(cases[1]["level"], "MUST");
    assert_eq!(cases[1]["failure"]["timed_out"], false);
    assert_eq!(cases[2]["skipped"], "left out by --skip");

    has(
        &scratch.read("r.xml"),
        &[
            r#"tests="3""#,
            r#"failures="1""#,
            r#"errors="0""#,
            r#"skipped="1""#,
            r#"<failure message="a batch needs one result for each id; missing: [&quot;"#,
            r#"type="MUST""#,
            "starting &lt;&amp;&gt;",
            r#"<skipped message="left out by --skip"/>"#,
        ],
    );
}
