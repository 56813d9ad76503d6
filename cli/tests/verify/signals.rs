//! SIGINT and SIGTERM end the command at every stage, and nothing is left.

use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use udsink_testkit::wait_for;

use crate::scratch::Scratch;

/// Sends each signal once the file `stage` exists. Every limit is a day, so only that ends the run.
fn interrupt(stage: &str, command: impl Fn(&Scratch, &str) -> Command) {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let scratch = Scratch::new();
        let mut child = command(&scratch, "--timeout 1d --messages 4")
            .spawn()
            .unwrap();
        wait_for(stage, || scratch.path(stage).exists().then_some(()));
        kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
        wait_for("the end", || child.try_wait().unwrap());
        let run = scratch.ended(child.wait_with_output().unwrap(), 1);
        run.says("interrupted before the verdict");
        assert!(run.out.is_empty() && run.report.is_null());
    }
}

#[test]
fn while_the_sink_starts() {
    let sink = "-- sh -c 'echo $$ >pids; touch starting; exec sleep 1000'";
    interrupt("starting", |scratch, flags| {
        scratch.command(&format!("{flags} {sink}"))
    });
}

#[test]
fn in_a_batch() {
    interrupt("hanging", |scratch, flags| {
        scratch.command_for("hangs", flags)
    });
}

#[test]
fn in_an_outage() {
    interrupt("posts", |scratch, flags| {
        let proxy = format!("--proxy {} --outage 1d", scratch.destination());
        let flags = format!("{flags} {proxy} --only stall --env DESTINATION={{{{proxy}}}}");
        scratch.command_for("http", &flags)
    });
}

#[test]
fn while_the_destination_is_read() {
    let read = "--read 'sleep 1000 & echo $! >>pids; touch reading; wait'";
    interrupt("reading", |scratch, flags| {
        scratch.command_for("files", &format!("{flags} {read}"))
    });
}

#[test]
fn while_marks_are_awaited() {
    interrupt("read", |scratch, flags| {
        scratch.command_for("files", &format!("{flags} --settle 1d --read 'touch read'"))
    });
}

#[test]
fn while_the_sink_stops() {
    let this = std::env::current_exe().unwrap();
    let script = format!(
        r#"trap "touch stopping" TERM; "$0" {}; sleep 1000 & echo $! >>pids; wait"#,
        crate::sinks::ARGS.join(" ")
    );
    interrupt("stopping", |scratch, flags| {
        let mut command = scratch.command(&format!("{flags} --faults 0 --env VERIFY_SINK=files"));
        command.args(["--", "sh", "-c", &script]).arg(&this);
        command
    });
}
