//! What the flags that several commands share do in each.

use std::{fs, os::unix::fs::symlink};

use crate::stage::{Exits, Stage};

#[test]
fn a_dash_is_not_taken_for_a_file_to_write() {
    let stage = Stage::new();
    for flag in [
        "run --results",
        "check --json",
        "check --junit",
        "bench --json",
    ] {
        let mut command = stage.udsink(&format!("{flag} - -- PUPPET"));
        command.exits(2).says("expected a file");
    }
    assert!(!stage.path("-").exists());
}

#[test]
fn a_variable_for_a_running_sink_draws_a_note() {
    let stage = Stage::new();
    let _sink = stage.running_puppet();
    for command in ["run", "bench --rounds 1 --duration 0 --warm-up 0"] {
        let mut command = stage.udsink(&format!("{command} --socket-dir . --env A=b"));
        command.exits(0).says("--env does not reach");
    }
}

#[test]
fn only_a_missing_image_is_pulled_and_with_a_note() {
    for command in ["run", "check", "bench"] {
        for (inspected, calls) in [(1, "image pull create"), (0, "image create")] {
            let stage = Stage::new();
            // This `docker` is a shell, so each subcommand is a script.
            symlink("/bin/sh", stage.path("docker")).unwrap();
            for (name, status) in [("image", inspected), ("pull", 0), ("create", 1)] {
                let script = format!("printf '{name} ' >>calls; exit {status}");
                fs::write(stage.path(name), script).unwrap();
            }
            let mut udsink = stage.udsink(&format!("{command} --image sink"));
            let printed = udsink.env("PATH", stage.path("")).exits(2);
            assert_eq!(stage.read("calls").trim(), calls);
            let noted = (printed.out + &printed.err).contains("note: pulling the image sink");
            assert_eq!(noted, inspected == 1);
        }
    }
}
