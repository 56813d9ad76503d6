//! Which cases run, with what, and which failures count.

use crate::support::{Scratch, has};

fn ids(list: &str) -> Vec<&str> {
    list.lines()
        .filter_map(|line| line.split(' ').next())
        .collect()
}

#[test]
fn the_list_needs_no_sink_and_follows_the_patterns() {
    let scratch = Scratch::new();
    let (sink, sdk) = (
        scratch.check("--list", 0),
        scratch.check("--list --profile sdk", 0),
    );
    assert!(sink.lines().all(|line| sdk.contains(line)));
    assert!(ids(&sdk).len() >= 50 && ids(&sdk).len() > ids(&sink).len());
    let some = scratch.check(
        "--list --only 'batch/5*,eot/' --only batch/1 --skip 'eot/o*'",
        0,
    );
    assert_eq!(
        ids(&some),
        [
            "eot/sent",
            "eot/awaited",
            "batch/1",
            "batch/500",
            "batch/5000"
        ]
    );
    assert_eq!(
        ids(&scratch.check("--list --only batch/500", 0)),
        ["batch/500"]
    );
}

#[test]
fn what_cannot_be_checked_is_refused_with_its_cause() {
    let scratch = Scratch::new();
    scratch.write("empty", "\n");
    scratch.write("bad", "{\"value\":1}\n{\"valeu\":2}\n");
    scratch.write("known", "# Old.\nbatch/1\nbatch/2\n");
    for (words, cause) in [
        (
            "--only bacth -- ./sink",
            "--only: \"bacth\" matches no case",
        ),
        (
            "--skip batch/50 -- ./sink",
            "--skip: \"batch/50\" matches no case",
        ),
        ("--only panic -- ./sink", "it needs `--profile sdk`"),
        ("--only eot --skip eot -- ./sink", "no case is left to run"),
        (
            "--only role/fallback -- ./sink",
            "fallback is not in --roles",
        ),
        (
            "--known-failing known -- ./sink",
            "known, line 3: \"batch/2\"",
        ),
        ("--known-failing none -- ./sink", "cannot read none"),
        ("--input empty -- ./sink", "empty has no messages"),
        (
            "--input bad --format records -- ./sink",
            "bad: line 2: unknown field",
        ),
        ("--input bad --profile sdk -- ./sink", "takes no --input"),
        ("--input bad --json ./bad -- ./sink", "would overwrite"),
        ("--roles fallback --profile sdk -- ./sink", "needs primary"),
        ("--roles main -- ./sink", "is not a role"),
        ("--timeout 0 -- ./sink", "needs some time"),
        ("--junit no/such -- ./sink", "cannot write no/such"),
        ("-- ./none", "cannot run `./none`"),
        ("--strict", "<COMMAND>"),
    ] {
        has(&scratch.check(words, 2), &[cause]);
    }
    has(&scratch.read("bad"), &["valeu"]);
}

#[test]
fn an_image_with_no_docker_says_so() {
    let scratch = Scratch::new();
    let mut check = std::process::Command::new(env!("CARGO_BIN_EXE_udsink"));
    let check = check
        .args(["check", "--image", "my-sink"])
        .env("PATH", scratch.path(""));
    let output = check.output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    has(
        &String::from_utf8_lossy(&output.stderr),
        &["no `docker` command"],
    );
}

#[test]
fn a_should_fails_only_a_strict_check() {
    let (scratch, words) = (Scratch::new(), "--only info -- ./sink info/complete");
    has(
        &scratch.check(words, 0),
        &["warn  SHOULD info/complete", "PASSED: 4 passed, 1 warned"],
    );
    let strict = scratch.check(&format!("--strict {words}"), 1);
    has(
        &strict,
        &["FAIL  SHOULD info/complete", "FAILED: 4 passed, 1 failed"],
    );
}

#[test]
fn a_known_failure_passes_until_it_is_fixed() {
    let scratch = Scratch::new();
    scratch.write(
        "known",
        "\u{feff}# Loses one.\r\n\r\n# Old.\r  batch/1  # the last\r\nvalue/*",
    );
    let words = "--known-failing known --only batch/1,batch/500 -- ./sink";
    has(
        &scratch.check(&format!("{words} batch/1"), 0),
        &["known MUST   batch/1: "],
    );
    has(
        &scratch.check(words, 1),
        &["batch/1: it passes: take it out"],
    );
    has(
        &scratch.check(&format!("{words} batch/500"), 1),
        &["FAIL  MUST   batch/500"],
    );
}

#[test]
fn the_input_reaches_the_sink_and_its_statuses_become_advice() {
    let scratch = Scratch::new();
    scratch.write(
        "records",
        "{\"value\":{\"do\":\"fallback\"}}\n{\"value\":\"fine\"}\n",
    );
    let words = "--only batch/500 --input records";
    let text = scratch.check(&format!("{words} --format records -- ./sink"), 0);
    has(
        &text,
        &["real destination", "the first 2 messages of the input"],
    );
    has(
        &text,
        &["FALLBACK for 250 of 500 messages", "sink.fallback"],
    );
    has(
        &scratch.check(&format!("{words} -- ./sink"), 0),
        &["looks like a record"],
    );

    scratch.write("lines", "{\"do\":\"failure\",\"text\":\"down\"}\n");
    let text = scratch.check("--only batch/1 --input - -- ./sink <lines", 0);
    has(&text, &["The first error: `down`", "No message was stored"]);
}

#[test]
fn a_sink_that_hands_everything_back_has_stored_nothing() {
    let scratch = Scratch::new();
    scratch.write("input", r#"{"do":"nack"}"#);
    let text = scratch.check("--only batch/1 --input input -- ./sink", 0);
    has(&text, &["NACK for 1 of 1", "No message was stored"]);
}

#[test]
fn a_batch_over_the_budget_is_skipped_and_skips_alone_do_not_pass() {
    let scratch = Scratch::new();
    scratch.write("input", "x".repeat(2 << 20));
    let text = scratch.check("--only 'batch/1,batch/5*' --input input -- ./sink", 0);
    has(
        &text,
        &[
            "batch/500: 500 messages of this input take 1001 MiB",
            "1 passed, 2 skipped",
        ],
    );
    let text = scratch.check("--only batch/5000 --input input -- ./sink", 2);
    has(&text, &["no case is left to run: 5000 messages"]);
    assert!(!text.contains("PASSED"), "{text}");
}
