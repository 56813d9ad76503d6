//! Every example that stores something, with the default size of a run.

use udsink_testkit::binary;

use crate::scratch::{Scratch, on_each_seed};

const KEYED: &str = r#"{"keys": ["eu", "tea"], "value": {"order": {{mark}}}}
{"keys": ["us", "coffee"], "value": {"order": {{mark}}}}
{"value": {"order": {{mark}}}}"#;

#[track_caller]
fn verify(scratch: &Scratch, example: &str, templates: &str, flags: &str) {
    scratch.write("input", templates);
    let mut command = scratch.command(&format!("--format records {flags} --"));
    let output = command.arg(binary(&format!("example-{example}"))).output();
    let run = scratch.ended(output.unwrap(), 0);
    println!("{example}: {}", run.out.lines().last().unwrap());
    assert_eq!(run.count("found"), 3000, "{}", run.out);
    assert_eq!(run.each("faults", "/kind").len(), 12, "{}", run.out);
    assert_eq!(run.report["notes"], serde_json::json!([]));
}

const READ_DIR: &str = "--env OUT_DIR=out --read 'find out -type f ! -name \".*\" -exec cat {} +'";

#[test]
#[ignore = "needs the examples' binaries"]
fn csv() {
    verify(&Scratch::new(), "csv", KEYED, READ_DIR);
}

#[test]
#[ignore = "needs the examples' binaries"]
fn live() {
    let flags = format!("{READ_DIR} --env LISTEN=127.0.0.1:0");
    verify(&Scratch::new(), "live", KEYED, &flags);
}

#[test]
#[ignore = "needs the examples' binaries"]
fn digest() {
    // U4 has one friend, so each update belongs in one digest.
    let update = r#"{"value": {"user": "U4", "text": "{{mark}}"}}"#;
    let flags = "--env STATE_DIR=state --env WINDOW_SECONDS=1 --settle 1m --exactly-once";
    verify(
        &Scratch::new(),
        "digest",
        update,
        &format!("{READ_DIR} {flags}"),
    );
}

#[test]
#[ignore = "needs the examples' binaries"]
fn webhook_on_each_seed() {
    on_each_seed(|seed| {
        let scratch = Scratch::new();
        let flags = format!(
            "--seed {seed} --proxy http://{} --env WEBHOOK_URL=http://{{{{proxy}}}}/events \
             --env REQUESTS_PER_SECOND=1000000",
            scratch.destination()
        );
        verify(&scratch, "webhook", KEYED, &flags);
    });
}
