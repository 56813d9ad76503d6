//! How the input becomes batches.

use std::io::{BufRead, BufReader, Write};
use std::{fs::File, process::Stdio};

use serde_json::json;
use udsink_testkit::wait_for;

use crate::stage::{Exits, Running, Stage};

#[test]
fn a_file_is_cut_into_full_batches() {
    let stage = Stage::new();
    stage
        .run("-- PUPPET", &"ok\n".repeat(1201))
        .exits(0)
        .says("1,201 success");
    let sizes: Vec<_> = stage.batches("primary").iter().map(Vec::len).collect();
    assert_eq!(sizes, [500, 500, 201]);
}

#[test]
fn an_empty_input_sends_no_batch() {
    let stage = Stage::new();
    stage.run("-- PUPPET", "\n").exits(0).says("0 messages");
    assert!(stage.batches("primary").is_empty());
}

#[test]
fn a_batch_ends_before_an_id_repeats() {
    let stage = Stage::new();
    let records = ["a", "b", "a"].map(|id| json!({"id": id, "value": 1}).to_string());
    stage
        .run("--format records -- PUPPET", &records.join("\n"))
        .exits(0);
    assert_eq!(stage.got("primary", "id"), json!([["a", "b"], ["a"]]));
}

#[test]
fn a_batch_ends_before_it_outgrows_its_memory() {
    let stage = Stage::new();
    let line = format!("ok {}\n", "x".repeat(25 << 20));
    stage.run("-- PUPPET", &line.repeat(3)).exits(0);
    let size = line.len() - 1;
    assert_eq!(stage.got("primary", "size"), json!([[size, size], [size]]));
}

#[test]
fn a_pause_on_a_pipe_sends_a_partial_batch() {
    let stage = Stage::new();
    let mut run = stage.run_on_pipe("-- PUPPET", "a\n");
    wait_for("a batch", || stage.batches("primary").pop());
    run.0.stdin.take().unwrap().write_all(b"b").unwrap();
    stage.ends(&mut run, 0).says("2 success");
    assert_eq!(stage.got("primary", "value"), json!([["a"], ["b"]]));
}

#[test]
fn a_bad_record_ends_the_run_after_those_before_it() {
    let stage = Stage::new();
    let input = "{\"value\": 1}\n\n{\"valu\": 2}\n{\"value\": 3}\n";
    let printed = stage.run("--format records -- PUPPET", input).exits(2);
    printed.says("input: line 3: unknown field `valu`");
    assert_eq!(stage.results(), ["success/1"]);
    assert_eq!(stage.departed(), 1);
}

#[test]
fn records_that_are_read_as_lines_by_default_draw_a_note() {
    for (flags, noted) in [("-- PUPPET", true), ("--format lines -- PUPPET", false)] {
        let stage = Stage::new();
        let printed = stage.run(flags, "{\"value\": 1}").exits(0);
        assert_eq!(printed.err.contains("--format records"), noted);
    }
}

#[test]
fn bad_usage_starts_no_sink() {
    let stage = Stage::new();
    std::fs::write(stage.path("kept"), "ok").unwrap();
    for (words, complaint) in [
        (
            "--input kept",
            "<--image <IMAGE>|--socket-dir <DIR>|COMMAND>",
        ),
        ("./sink", "udsink run [OPTIONS] -- <COMMAND>..."),
        ("--input gone -- PUPPET", "cannot read gone: No such file"),
        ("--input . -- PUPPET", "it is a directory"),
        (
            "--input kept --results ./kept -- PUPPET",
            "would overwrite the input",
        ),
        (
            "--results gone/results -- PUPPET",
            "cannot write gone/results",
        ),
        ("--image sink -- PUPPET", "cannot be used with"),
        ("--env UDSINK_UNSET -- PUPPET", "no such variable is set"),
        ("--on-failure retry -- PUPPET", "stop, fallback, drop"),
    ] {
        stage
            .udsink(&format!("run {words}"))
            .exits(2)
            .says(complaint);
    }
    assert_eq!((stage.departed(), stage.read("kept").as_str()), (0, "ok"));
}

#[test]
fn a_terminal_shows_progress() {
    let stage = Stage::new();
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut command = stage.udsink("run -- PUPPET");
    command.env("TERM", "xterm").env_remove("NO_COLOR");
    let mut run = Running(
        command
            .stdin(Stdio::piped())
            .stderr(terminal.slave)
            .spawn()
            .unwrap(),
    );
    run.0
        .stdin
        .as_mut()
        .unwrap()
        .write_all(b"ok\nnack\n")
        .unwrap();

    let mut screen = BufReader::new(File::from(terminal.master)).split(b'\r');
    let shown = std::thread::spawn(move || {
        screen.find(|line| {
            String::from_utf8_lossy(line.as_ref().unwrap()).contains("1 success, 1 nack")
        })
    });
    wait_for("the progress line", || shown.is_finished().then_some(()));
    assert!(shown.join().unwrap().is_some());
}
