//! What the flags that several commands share do in each.

use std::{fs, os::unix::fs::symlink};

use crate::scratch::{Exits, Scratch};

#[test]
fn a_dash_is_not_taken_for_a_file_to_write() {
    let scratch = Scratch::new();
    for flag in [
        "run --results",
        "check --json",
        "check --junit",
        "bench --json",
    ] {
        let mut command = scratch.udsink(&format!("{flag} - -- SCRIPTED"));
        command.exits(2).says("expected a file");
    }
    assert!(!scratch.path("-").exists());
}

#[test]
fn a_variable_for_a_running_sink_draws_a_note() {
    let scratch = Scratch::new();
    let _sink = scratch.running_sink();
    for command in ["run", "bench --rounds 1 --duration 0 --warm-up 0"] {
        let mut command = scratch.udsink(&format!("{command} --socket-dir . --env A=b"));
        command.exits(0).says("--env does not reach");
    }
}

#[test]
fn only_a_missing_image_is_pulled_and_with_a_note() {
    for command in ["run", "check", "bench"] {
        for (inspected, calls) in [(1, "image pull create"), (0, "image create")] {
            let scratch = Scratch::new();
            // This `docker` is a shell, so each subcommand is a script.
            symlink("/bin/sh", scratch.path("docker")).unwrap();
            for (name, status) in [("image", inspected), ("pull", 0), ("create", 1)] {
                let script = format!("printf '{name} ' >>calls; exit {status}");
                fs::write(scratch.path(name), script).unwrap();
            }
            let mut udsink = scratch.udsink(&format!("{command} --image sink"));
            let printed = udsink.env("PATH", scratch.path("")).exits(2);
            assert_eq!(scratch.read("calls").trim(), calls);
            let noted = (printed.out + &printed.err).contains("note: pulling the image sink");
            assert_eq!(noted, inspected == 1);
        }
    }
}
