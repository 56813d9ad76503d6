use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use udsink::window::{Window, Windowed};
use udsink::{convert, testing};
use udsink_testkit::{Example, udsink, wait_for};

const BINARY: &str = env!("CARGO_BIN_EXE_example-digest");

/// Each digest as its reader and its updates' authors, once there are `count` digests.
fn digests(out: &Path, count: usize) -> Vec<String> {
    let mut names = wait_for("the digests", || {
        let entries = fs::read_dir(out).unwrap().map(Result::unwrap);
        let names = entries.map(|entry| entry.file_name().into_string().unwrap());
        let names: Vec<_> = names.filter(|name| !name.starts_with('.')).collect();
        (names.len() >= count).then_some(names)
    });
    names.sort();
    let summary = |name: &String| {
        let author = |line: &str| line.parse::<serde_json::Value>().unwrap()["user"].to_string();
        let digest = fs::read_to_string(out.join(name)).unwrap();
        let authors: Vec<_> = digest.lines().map(author).collect();
        format!("{}: {}", &name[..2], authors.join(" ").replace('"', ""))
    };
    names.iter().map(summary).collect()
}

#[test]
fn updates_survive_a_restart_and_a_timer_writes_the_digests() {
    let state = tempfile::tempdir().unwrap();
    let out = tempfile::tempdir().unwrap();
    let env = &[
        ("STATE_DIR", state.path().to_str().unwrap()),
        ("OUT_DIR", out.path().to_str().unwrap()),
        ("WINDOW_SECONDS", "3000000000"),
    ];
    let run = Example {
        binary: BINARY,
        env,
    }
    .run("updates.jsonl", &[]);
    assert_eq!(run.statuses(), ["success"; 3]);
    assert_eq!(fs::read_dir(&out).unwrap().count(), 0);

    // Another length closes the stored window.
    let mut command = udsink();
    command
        .args(["run", "--", BINARY])
        .envs(*env)
        .env("WINDOW_SECONDS", "1");
    let mut run = command.stdin(Stdio::piped()).spawn().unwrap();
    let expected = [
        "U1: U5 U5",
        "U2: U5 U1 U5",
        "U3: U5 U5",
        "U4: U5 U5",
        "U5: U1",
    ];
    assert_eq!(digests(out.path(), 5), expected);

    let mut input = run.stdin.take().unwrap();
    writeln!(input, r#"{{"user":"U4","text":"Hello"}}"#).unwrap();
    let mut all = digests(out.path(), 6);
    all.retain(|digest| !expected.contains(&digest.as_str()));
    assert_eq!(all, ["U5: U4"]);
    drop(input);
    assert!(run.wait().unwrap().success());
}

#[test]
fn a_new_pod_takes_over_the_store_and_can_retire_it() {
    let state = tempfile::tempdir().unwrap();
    let out = tempfile::tempdir().unwrap();
    let pod = |flush_on_stop, author| {
        let mut command = udsink();
        command.args(["run", "--", BINARY]).env_remove("RUST_LOG");
        command
            .env("STATE_DIR", state.path())
            .env("OUT_DIR", out.path());
        command.envs([
            ("WINDOW_SECONDS", "3000000000"),
            ("FLUSH_ON_STOP", flush_on_stop),
        ]);
        let mut run = command
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let input = run.stdin.as_mut().unwrap();
        writeln!(input, r#"{{"user":"{author}","text":"Hello"}}"#).unwrap();
        let log = BufReader::new(run.stderr.take().unwrap()).lines();
        (run, log.map(Result::unwrap))
    };
    let (mut old, mut old_log) = pod("false", "U4");
    let log = state.path().join("windows.sqlite-wal");
    wait_for("the old pod", || log.exists().then_some(()));
    let (mut new, mut new_log) = pod("true", "U1");
    assert!(new_log.any(|line| line.contains("waiting for another sink")));

    // Waiting ends the input, and so the sink.
    assert!(old.wait().unwrap().success());
    assert!(old_log.any(|line| line.contains("stored for the next start")));
    assert!(new.wait().unwrap().success());
    assert!(new_log.any(|line| line.contains("no message is left")));
    assert_eq!(digests(out.path(), 2), ["U2: U1", "U5: U4 U1"]);
    assert_eq!(fs::read_dir(&state).unwrap().count(), 1);
}

#[tokio::test]
async fn a_stored_update_that_no_longer_converts_is_logged_by_kind_and_holds_up_no_digest() {
    let state = tempfile::tempdir().unwrap();
    let out = tempfile::tempdir().unwrap();
    let older_program = Windowed::open(&state, Window::count(9), convert::utf8, async |_| Ok(()));
    let older_program = older_program.await.unwrap();
    let updates = [r#""hunter2""#, r#"{"user":"U4","text":"Hello"}"#];
    testing::send(&older_program, updates).await;
    older_program.stop().await;

    let mut command = udsink();
    command.args(["run", "--", BINARY]).env_remove("RUST_LOG");
    command
        .env("STATE_DIR", state.path())
        .env("OUT_DIR", out.path());
    let output = command.env("FLUSH_ON_STOP", "true").output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(log.contains("no_longer_converts"), "{log}");
    assert!(!log.contains("hunter2"), "{log}");
    assert_eq!(digests(out.path(), 1), ["U5: U4"]);
}

#[test]
fn it_conforms() {
    let state = tempfile::tempdir().unwrap();
    let out = tempfile::tempdir().unwrap();
    let env = &[
        ("STATE_DIR", state.path().to_str().unwrap()),
        ("OUT_DIR", out.path().to_str().unwrap()),
    ];
    Example {
        binary: BINARY,
        env,
    }
    .check("updates.jsonl", &[]);
}

#[test]
fn a_bad_setting_is_named() {
    for (name, value) in [
        ("WINDOW_SECONDS", "0"),
        ("WINDOW_SECONDS", "1d"),
        ("FLUSH_ON_STOP", "maybe"),
        ("STATE_DIR", ""),
    ] {
        let mut command = Command::new(BINARY);
        let output = command.env_clear().env(name, value).output().unwrap();
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains(name));
    }
}
