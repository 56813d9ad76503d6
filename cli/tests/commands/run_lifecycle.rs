//! Starting sinks, and stopping them on every way out.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use udsink_testkit::wait_for;

use crate::scratch::{Exits, Scratch};

#[test]
fn a_command_that_exits_is_reported_while_another_is_awaited() {
    let scratch = Scratch::new();
    let printed = scratch.run("--fallback false -- sleep 1000", "ok").exits(1);
    printed.says("the fallback sink exited before it was up (exit status: 1)");
}

#[test]
fn what_cannot_be_started_is_named() {
    let scratch = Scratch::new();
    let mut run = scratch.udsink("run");
    run.args(["--", "./gone"])
        .exits(2)
        .says("cannot run `./gone`");
    let mut run = scratch.udsink("run --image sink");
    run.env("PATH", "/gone")
        .exits(2)
        .says("an image needs Docker");
}

#[test]
fn server_info_is_checked_for_each_role() {
    let scratch = Scratch::new();
    scratch
        .run("--env SCRIPTED_VERSION=0.3.0 -- SCRIPTED", "ok")
        .exits(0);
    let mut run = scratch.run(
        "--env SCRIPTED_VERSION --on-success SCRIPTED -- SCRIPTED",
        "ok",
    );
    let printed = run.env("SCRIPTED_VERSION", "0.3.0").exits(1);
    printed.says("the on-success sink").says("0.4.0");
    // The primary sink may be stopped before it has begun.
    assert!(scratch.departed() >= 2);
}

#[test]
fn a_slow_sink_is_awaited_with_a_hint() {
    let scratch = Scratch::new();
    let mut run = scratch.run_on_pipe("-- until [ -e go ]; do sleep 0.05; done; SCRIPTED", "ok");
    drop(run.0.stdin.take());
    let hint = "--socket-dir /var/run/numaflow";
    wait_for("the hint", || scratch.read("stderr").find(hint));
    std::fs::write(scratch.path("go"), "").unwrap();
    scratch.ends(&mut run, 0).says("1 success");
}

#[test]
fn a_sink_that_dies_in_a_batch_fails_it() {
    let scratch = Scratch::new();
    let printed = scratch
        .run("--on-success SCRIPTED -- SCRIPTED", "ok\nexit")
        .exits(1);
    printed
        .says("the scripted sink's last words")
        .says("the primary sink exited (exit status: 3)");
    assert_eq!(scratch.results(), ["failed/1", "failed/1"]);
    assert_eq!(scratch.departed(), 2);
}

#[test]
fn a_sink_that_dies_while_the_input_idles_is_reported_at_once() {
    let scratch = Scratch::new();
    let mut run = scratch.run_on_pipe("-- echo $$ >pid; SCRIPTED", "ok\n");
    wait_for("a result", || {
        std::fs::read(scratch.path("results")).ok()?.pop()
    });
    let sink = Pid::from_raw(scratch.read("pid").trim().parse().unwrap());
    kill(sink, Signal::SIGKILL).unwrap();
    scratch
        .ends(&mut run, 1)
        .says("the primary sink exited (signal: 9");
    assert_eq!(scratch.results(), ["success/1"]);
}

#[test]
fn a_signal_ends_the_run_and_its_sinks() {
    for sent in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL] {
        let scratch = Scratch::new();
        let mut run = scratch.run_on_pipe("--fallback SCRIPTED -- SCRIPTED", "hang\n");
        wait_for("a batch", || scratch.batches("primary").pop());
        run.signal(sent);
        if matches!(sent, Signal::SIGINT | Signal::SIGTERM) {
            scratch
                .ends(&mut run, 1)
                .says("1 failed")
                .says("interrupted");
        }
        assert_eq!(scratch.departed(), 2);
    }
}

#[test]
fn sinks_get_sigterm_and_a_second_interrupt_kills_them() {
    let scratch = Scratch::new();
    let stubborn = "-- trap 'touch told' TERM; (SCRIPTED) & while :; do sleep 0.05; done";
    let mut run = scratch.run_on_pipe(stubborn, "ok\n");
    wait_for("a batch", || scratch.batches("primary").pop());
    run.signal(Signal::SIGINT);
    wait_for("SIGTERM", || scratch.path("told").metadata().ok());
    run.signal(Signal::SIGINT);
    let printed = scratch.ends(&mut run, 1);
    assert!(!printed.err.contains("was killed"), "{}", printed.err);
}

#[test]
fn a_running_sink_is_attached_to_and_never_displaced() {
    let scratch = Scratch::new();
    let mut sink = scratch.running_sink();
    scratch
        .run("--socket-dir . --fallback SCRIPTED", "ok\nfallback")
        .exits(0);
    assert_eq!(scratch.results(), ["success/1", "fallback/1"]);
    assert_eq!(scratch.batches("fallback").len(), 1);
    let printed = scratch.run("--socket-dir . -- SCRIPTED", "ok").exits(2);
    printed.says("another process is listening");
    assert!(sink.0.try_wait().unwrap().is_none());
}

#[test]
fn the_three_roles_share_one_directory() {
    let scratch = Scratch::new();
    scratch
        .run(
            "--fallback SCRIPTED --on-success SCRIPTED -- SCRIPTED",
            "ok",
        )
        .exits(0);
    let dirs = scratch.directories();
    assert_eq!(dirs, [dirs[0].as_str(); 3]);
    assert_eq!(scratch.departed(), 3);
}

#[test]
fn a_sink_that_exits_with_an_error_at_its_stop_fails_the_run() {
    for (exit, status) in [
        ("exit 0", 0),
        ("exit 143", 0),
        ("trap - TERM; kill $$", 0),
        ("exit 3", 1),
    ] {
        let scratch = Scratch::new();
        let sink = format!("-- trap '{exit}' TERM; (SCRIPTED) & while :; do sleep 0.05; done");
        let printed = scratch.run(&sink, "ok").exits(status);
        printed.says("1 success");
        let complaint = "error: the primary sink ended with exit status: 3";
        assert_eq!(printed.err.contains(complaint), status == 1);
    }
}
