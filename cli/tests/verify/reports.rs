//! The report's forms.

use std::io::Read;

use serde_json::json;

use crate::scratch::Scratch;

#[test]
fn a_loss_is_told_in_each_form() {
    let scratch = Scratch::new();
    let flags = "--messages 4 --faults 1 --only http-500 --seed 5 --outage 10ms --junit junit";
    let mut run = scratch.verify_http("any-status", flags, 1);
    let mark = run.count("first_mark") + 2;
    assert_eq!(mark.to_string().len(), 15);
    let cause = "the sink takes an HTTP error status for success. Acknowledge only on 2xx";
    let text = format!(
        "  4  sent, with 0 redeliveries
  1  in the largest batch
  4  acknowledged
  3  found
  1  lost
  0  repeated
  0  diverted, and so not looked for
  1  faults: 1 http-500

1 lost near the http-500 at message 3: {mark}
Likely cause: {cause}.

FAILED: 1 of 4 acknowledged messages were lost (--seed 5, "
    );
    assert!(run.out.starts_with(&text), "{}", run.out);

    assert!(run.report["seconds"].take().is_f64());
    let fault = json!({"kind": "http-500", "message": 3, "hit": true, "exit": null});
    let expected = json!({
        "passed": false, "verdict": "lost", "seed": 5, "seconds": null, "exactly_once": false,
        "first_mark": mark - 2, "sent": 4, "redelivered": 0, "acknowledged": 4, "found": 3,
        "largest_batch": 1, "keys": 0, "deleted": 0, "stale": 0, "came_back": 0,
        "lost": 1, "repeated": 0, "diverted": 0, "repeated_marks": [], "faults": [fault],
        "losses": [
            {"kind": "lost", "lost": 1, "fault": fault, "cause": cause, "marks": [mark], "keys": []},
        ],
        "exit": 0, "unproved": null, "notes": [], "stderr": "",
    });
    assert_eq!(run.report, expected);

    let junit = scratch.read("junit");
    for part in [
        r#"name="udsink verify" tests="5" skipped="2" failures="1" errors="0""#,
        r#"<failure message="1 of 4 messages were lost" type="lost">"#,
        cause,
    ] {
        assert!(junit.contains(part), "{junit}");
    }
}

#[test]
fn junit_tells_a_pass_from_a_run_that_proved_nothing() {
    let scratch = Scratch::new();
    let flags = "--messages 1 --exactly-once --junit junit";
    scratch.verify("files", flags, 0);
    assert!(
        scratch
            .read("junit")
            .contains(r#"skipped="1" failures="0" errors="0""#)
    );

    let flags = format!(r#"{flags} -- sh -c 'printf "<\033&>" >&2'"#);
    scratch.ended(scratch.command(&flags).output().unwrap(), 1);
    let junit = scratch.read("junit");
    assert!(junit.contains(r#"skipped="4" failures="0" errors="1""#));
    assert!(
        junit.contains("&amp;&gt;") && !junit.contains('\x1b'),
        "{junit}"
    );
}

#[test]
fn a_terminal_gets_a_progress_line_that_says_what_is_awaited() {
    let scratch = Scratch::new();
    let terminal = nix::pty::openpty(None, None).unwrap();
    let proxy = format!("--proxy {} --only silence", scratch.destination());
    let flags = "--messages 100 --env DESTINATION={{proxy}} --env TIME_OUT_MS=5000";
    let mut command = scratch.command_for("http", &format!("{proxy} {flags}"));
    command.env("TERM", "xterm").stderr(terminal.slave);
    let child = command.spawn().unwrap();
    drop(command);
    let mut shown = Vec::new();
    // It ends with an error, once nobody has the terminal open.
    let _ = std::fs::File::from(terminal.master).read_to_end(&mut shown);
    scratch.ended(child.wait_with_output().unwrap(), 0);
    let shown = String::from_utf8_lossy(&shown);
    assert!(shown.contains(" of 100 messages"), "{shown}");
    let waiting = "waiting up to 1m 30s for the sink to time out on a silent connection";
    assert!(shown.contains(waiting), "{shown}");
}
