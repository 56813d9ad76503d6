//! Every example that stores something, with the default size of a run.

use udsink_testkit::binary;

use crate::scratch::{Scratch, on_each_seed};

const KEYED: &str = r#"{"keys": ["eu", "tea"], "value": {"order": {{mark}}}}
{"keys": ["us", "coffee"], "value": {"order": {{mark}}}}
{"value": {"order": {{mark}}}}"#;
const IN_FILES: &str = "--env OUT_DIR=out --read 'find out -type f ! -name \".*\" -exec cat {} +'";

/// `{{server}}` in the flags is the address of a new HTTP server.
fn verify(example: &str, templates: &str, flags: &str) {
    on_each_seed(|seed| {
        let scratch = Scratch::new();
        scratch.write("input", templates);
        let flags = match flags.split_once("{{server}}") {
            Some((before, after)) => format!("{before}{}{after}", scratch.destination()),
            None => flags.to_owned(),
        };
        let mut command = scratch.command(&format!("--format records --seed {seed} {flags} --"));
        let output = command.arg(binary(&format!("example-{example}"))).output();
        let run = scratch.ended(output.unwrap(), 0);
        assert_eq!(run.count("found"), 3000, "{}", run.out);
        assert!(run.each("faults", "/kind").len() >= 12, "{}", run.out);
        assert_eq!(run.report["notes"], serde_json::json!([]));
    });
}

#[test]
#[ignore = "needs the examples' binaries"]
fn none_is_left_out() {
    let here = ["bulk", "csv", "dead-letters", "digest", "live", "webhook"];
    let in_their_own_tests = ["cdc", "mirror", "parquet", "postgres", "table"];
    let storing_nothing = ["blackhole", "log", "on-success", "workers"];
    let known = [&here[..], &in_their_own_tests, &storing_nothing].concat();
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples")).unwrap() {
        let entry = entry.unwrap();
        let name = entry.file_name();
        let is_crate = entry.path().join("Cargo.toml").exists();
        assert!(
            !is_crate || known.iter().any(|known| name == *known),
            "{name:?} needs a test here, or a place in one of this test's lists"
        );
    }
}

#[test]
#[ignore = "needs the examples' binaries"]
fn csv() {
    verify("csv", KEYED, IN_FILES);
}

#[test]
#[ignore = "needs the examples' binaries"]
fn dead_letters() {
    verify("dead-letters", KEYED, IN_FILES);
}

#[test]
#[ignore = "needs the examples' binaries"]
fn live() {
    verify(
        "live",
        KEYED,
        &format!("{IN_FILES} --env LISTEN=127.0.0.1:0"),
    );
}

#[test]
#[ignore = "needs the examples' binaries"]
fn digest() {
    // U4 has one friend, so each update belongs in one digest.
    let update = r#"{"value": {"user": "U4", "text": "{{mark}}"}}"#;
    let flags = "--env STATE_DIR=state --env WINDOW_SECONDS=1 --settle 1m --exactly-once";
    verify("digest", update, &format!("{IN_FILES} {flags}"));
}

#[test]
#[ignore = "needs the examples' binaries"]
fn webhook() {
    let flags = "--proxy http://{{server}} --env WEBHOOK_URL=http://{{proxy}}/events \
                 --env REQUESTS_PER_SECOND=1000000";
    verify("webhook", KEYED, flags);
}

#[test]
#[ignore = "needs the examples' binaries"]
fn bulk() {
    let flags = "--proxy http://{{server}} --env BULK_URL=http://{{proxy}}/orders/_bulk";
    verify("bulk", KEYED, flags);
}
