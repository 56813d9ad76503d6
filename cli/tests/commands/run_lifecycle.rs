//! Starting sinks, and stopping them on every way out.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use udsink_testkit::wait_for;

use crate::stage::{Exits, Running, Stage};

fn signal(run: &Running, signal: Signal) {
    kill(Pid::from_raw(run.0.id().try_into().unwrap()), signal).unwrap();
}

#[test]
fn a_command_that_exits_is_reported_while_another_is_awaited() {
    let stage = Stage::new();
    let printed = stage.run("--fallback false -- sleep 1000", "ok").exits(1);
    printed.says("the fallback sink exited before it was up (exit status: 1)");
}

#[test]
fn what_cannot_be_started_is_named() {
    let stage = Stage::new();
    let mut run = stage.udsink("run");
    run.args(["--", "./gone"])
        .exits(2)
        .says("cannot run `./gone`");
    let mut run = stage.udsink("run --image sink");
    run.env("PATH", "/gone")
        .exits(2)
        .says("an image needs Docker");
}

#[test]
fn server_info_is_checked_for_each_role() {
    let stage = Stage::new();
    stage
        .run("--env PUPPET_VERSION=0.3.0 -- PUPPET", "ok")
        .exits(0);
    let mut run = stage.run("--env PUPPET_VERSION --on-success PUPPET -- PUPPET", "ok");
    let printed = run.env("PUPPET_VERSION", "0.3.0").exits(1);
    printed.says("the on-success sink").says("0.4.0");
    // The primary sink may be stopped before it has begun.
    assert!(stage.departed() >= 2);
}

#[test]
fn a_slow_sink_is_awaited_with_a_hint() {
    let stage = Stage::new();
    let mut run = stage.run_on_pipe("-- until [ -e go ]; do sleep 0.05; done; PUPPET", "ok");
    drop(run.0.stdin.take());
    let hint = "--socket-dir /var/run/numaflow";
    wait_for("the hint", || stage.read("stderr").find(hint));
    std::fs::write(stage.path("go"), "").unwrap();
    stage.ends(&mut run, 0).says("1 success");
}

#[test]
fn a_sink_that_dies_in_a_batch_fails_it() {
    let stage = Stage::new();
    let printed = stage
        .run("--on-success PUPPET -- PUPPET", "ok\nexit")
        .exits(1);
    printed
        .says("the puppet's last words")
        .says("the primary sink exited (exit status: 3)");
    assert_eq!(stage.results(), ["failed/1", "failed/1"]);
    assert_eq!(stage.departed(), 2);
}

#[test]
fn a_sink_that_dies_while_the_input_idles_is_reported_at_once() {
    let stage = Stage::new();
    let mut run = stage.run_on_pipe("-- echo $$ >pid; PUPPET", "ok\n");
    wait_for("a result", || {
        std::fs::read(stage.path("results")).ok()?.pop()
    });
    let sink = Pid::from_raw(stage.read("pid").trim().parse().unwrap());
    kill(sink, Signal::SIGKILL).unwrap();
    stage
        .ends(&mut run, 1)
        .says("the primary sink exited (signal: 9");
    assert_eq!(stage.results(), ["success/1"]);
}

#[test]
fn a_signal_ends_the_run_and_its_sinks() {
    for sent in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL] {
        let stage = Stage::new();
        let mut run = stage.run_on_pipe("--fallback PUPPET -- PUPPET", "hang\n");
        wait_for("a batch", || stage.batches("primary").pop());
        signal(&run, sent);
        if matches!(sent, Signal::SIGINT | Signal::SIGTERM) {
            stage.ends(&mut run, 1).says("1 failed").says("interrupted");
        }
        assert_eq!(stage.departed(), 2);
    }
}

#[test]
fn sinks_get_sigterm_and_a_second_interrupt_kills_them() {
    let stage = Stage::new();
    let stubborn = "-- trap 'touch told' TERM; (PUPPET) & while :; do sleep 0.05; done";
    let mut run = stage.run_on_pipe(stubborn, "ok\n");
    wait_for("a batch", || stage.batches("primary").pop());
    signal(&run, Signal::SIGINT);
    wait_for("SIGTERM", || stage.path("told").metadata().ok());
    signal(&run, Signal::SIGINT);
    let printed = stage.ends(&mut run, 1);
    assert!(!printed.err.contains("was killed"), "{}", printed.err);
}

#[test]
fn a_running_sink_is_attached_to_and_never_displaced() {
    let stage = Stage::new();
    let mut sink = stage.running_puppet();
    stage
        .run("--socket-dir . --fallback PUPPET", "ok\nfallback")
        .exits(0);
    assert_eq!(stage.results(), ["success/1", "fallback/1"]);
    assert_eq!(stage.batches("fallback").len(), 1);
    let printed = stage.run("--socket-dir . -- PUPPET", "ok").exits(2);
    printed.says("another process is listening");
    assert!(sink.0.try_wait().unwrap().is_none());
}
