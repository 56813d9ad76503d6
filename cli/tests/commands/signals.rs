//! SIGINT and SIGTERM end every command at every stage, and leave nothing behind.

use std::process::{Command, Stdio};
use std::{fs, io::Read, io::Write};

use nix::sys::signal::Signal::{self, SIGINT, SIGTERM};
use udsink_testkit::wait_for;

use crate::scratch::{Running, Scratch};

const COMMANDS: [&str; 3] = ["run --input input", "check --timeout 1h", "bench"];

/// Starts the command with a temporary directory of its own.
fn start(scratch: &Scratch, mut command: Command) -> Running {
    fs::create_dir(scratch.path("tmp")).unwrap();
    command.env("TMPDIR", scratch.path("tmp"));
    Running(command.spawn().unwrap())
}

#[track_caller]
fn interrupt(scratch: &Scratch, run: &mut Running, signal: Signal) {
    run.signal(signal);
    let status = wait_for("the command to end", || run.0.try_wait().unwrap());
    assert!(!status.success());
    let pid = fs::read_to_string(scratch.path("pid")).unwrap_or_default();
    wait_for("its child to go", || {
        let line = fs::read(format!("/proc/{}/cmdline", pid.trim()));
        (pid.is_empty() || line.unwrap_or_default().is_empty()).then_some(())
    });
    wait_for("its directories to go", || {
        let mut left = fs::read_dir(scratch.path("tmp")).unwrap();
        left.next().is_none().then_some(())
    });
}

fn wait_for_pid(scratch: &Scratch) {
    wait_for("a child", || fs::read(scratch.path("pid")).ok()?.pop());
}

#[test]
fn while_a_sink_that_ignores_sigterm_starts() {
    for (command, signal) in COMMANDS.into_iter().zip([SIGINT, SIGTERM, SIGINT]) {
        let scratch = Scratch::new();
        fs::write(scratch.path("input"), "ok").unwrap();
        let words = format!("{command} -- trap '' TERM; echo $$ >pid; exec sleep 1000");
        let mut run = start(&scratch, scratch.udsink(&words));
        wait_for_pid(&scratch);
        interrupt(&scratch, &mut run, signal);
        if command.starts_with("run") {
            let errors = std::io::read_to_string(run.0.stderr.take().unwrap()).unwrap();
            assert!(!errors.contains("30s"), "{errors}");
        }
    }
}

#[test]
fn while_a_batch_hangs() {
    for (command, signal) in COMMANDS.into_iter().zip([SIGTERM, SIGINT, SIGTERM]) {
        let scratch = Scratch::new();
        fs::write(scratch.path("input"), "ok").unwrap();
        let words = format!("{command} --env SCRIPTED_SCRIPT=hang -- echo $$ >pid; SCRIPTED");
        let mut run = start(&scratch, scratch.udsink(&words));
        wait_for("a batch", || scratch.batches("primary").pop());
        interrupt(&scratch, &mut run, signal);
    }
}

#[test]
fn while_an_image_is_pulled() {
    for command in COMMANDS {
        let scratch = Scratch::new();
        // This `docker` is a shell, so each subcommand is a script.
        std::os::unix::fs::symlink("/bin/sh", scratch.path("docker")).unwrap();
        for (name, text) in [
            ("input", "ok"),
            ("image", "exit 1"),
            ("pull", "echo $$ >pid; exec /bin/sleep 1000"),
        ] {
            fs::write(scratch.path(name), text).unwrap();
        }
        let mut udsink = scratch.udsink(&format!("{command} --image sink"));
        udsink.env("PATH", scratch.path(""));
        let mut run = start(&scratch, udsink);
        wait_for_pid(&scratch);
        interrupt(&scratch, &mut run, SIGTERM);
    }
}

#[test]
fn while_the_input_is_awaited() {
    for command in ["run", "check", "bench"] {
        let scratch = Scratch::new();
        let mut udsink = scratch.udsink(&format!("{command} --input - -- echo $$ >pid; SCRIPTED"));
        udsink.stdin(Stdio::piped());
        let mut run = start(&scratch, udsink);
        // More than a pipe holds, so the command is reading.
        let stdin = run.0.stdin.as_mut().unwrap();
        stdin.write_all(&vec![b'x'; 1 << 20]).unwrap();
        interrupt(&scratch, &mut run, SIGTERM);
    }
}

#[test]
fn while_nobody_reads_the_output() {
    let scratch = Scratch::new();
    let line = format!("fallback {}", "x".repeat(1 << 20));
    let mut run = start(&scratch, scratch.run("-- echo $$ >pid; SCRIPTED", &line));
    let mut stdout = run.0.stdout.take().unwrap();
    // The sink itself prints far less.
    stdout.read_exact(&mut [0; 4096]).unwrap();
    interrupt(&scratch, &mut run, SIGINT);
}
