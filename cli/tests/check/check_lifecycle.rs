//! Sinks that never come up or never answer, and checks that are cut short.

use std::os::unix::process::CommandExt;
use std::{fs, path::Path, process::Command, process::Stdio};

use udsink_testkit::wait_for;

use crate::support::{Scratch, has};

fn is_alive(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output();
    matches!(state.unwrap().stdout.trim_ascii(), [first, ..] if *first != b'Z')
}

#[test]
fn a_sink_that_exits_is_reported_once() {
    let text = Scratch::new().check("-- sh -c 'echo no DATABASE_URL >&2; exit 3'", 1);
    has(
        &text,
        &[
            "exited before it was up (exit status: 3)",
            "stderr: no DATABASE_URL",
        ],
    );
    has(
        &text,
        &["0 passed, 1 failed", "batch/1: the sink did not come up"],
    );
}

#[test]
fn a_sink_that_is_never_up_fails_whatever_the_case() {
    let scratch = Scratch::new();
    let text = scratch.check("--timeout 200ms --only stop --junit r.xml -- sleep 1000", 1);
    has(
        &text,
        &[
            "timed out after 200ms",
            "--timeout raises",
            "--socket-dir /var/run/numaflow",
        ],
    );
    has(&scratch.read("r.xml"), &[r#"errors="1""#]);
    scratch.check(
        "--timeout 200ms --only role/primary/by-default -- sleep 1000",
        1,
    );
}

#[test]
fn a_sink_that_ends_no_batch_costs_one_time_out() {
    let text = Scratch::new().check("--timeout 5s --only eot,batch -- ./sink eot/sent", 1);
    has(
        &text,
        &[
            "engine: The engine waits for ever",
            "batch/500: eot/sent timed out",
        ],
    );
    assert_eq!(text.matches("timed out after").count(), 1, "{text}");
}

#[test]
fn nothing_outlives_a_check_that_is_interrupted_or_killed() {
    for signal in ["INT", "TERM", "KILL"] {
        let scratch = Scratch::new();
        let sink = r#"sleep 1000 & echo "$$ $! $UDSINK_SOCKET_DIR" >draft; mv draft left; wait"#;
        let mut check = scratch.command(&format!("udsink check --timeout 1h -- sh -c '{sink}'"));
        let mut check = check
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();
        let left = wait_for("the sink", || fs::read_to_string(scratch.path("left")).ok());
        let [shell, sleeper, dir] = left.trim().splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{left}");
        };
        assert!(is_alive(shell) && is_alive(sleeper) && Path::new(dir).exists());

        // To the whole group, as a terminal sends it.
        scratch.run(&format!("sh -c 'kill -s {signal} -- -{}'", check.id()), 0);
        assert_eq!(
            check.wait().unwrap().code(),
            (signal != "KILL").then_some(1)
        );
        let gone = || !is_alive(shell) && !is_alive(sleeper) && !Path::new(dir).exists();
        wait_for("all of it to go", || gone().then_some(()));
    }
}
