//! How the input becomes batches.

use std::io::{BufRead, BufReader, Write};
use std::{fs::File, process::Stdio};

use serde_json::json;
use udsink_testkit::wait_for;

use crate::scratch::{Exits, Running, Scratch};

#[test]
fn a_file_is_cut_into_full_batches() {
    let scratch = Scratch::new();
    scratch
        .run("-- SCRIPTED", &"ok\n".repeat(1201))
        .exits(0)
        .says("1,201 success");
    let sizes: Vec<_> = scratch.batches("primary").iter().map(Vec::len).collect();
    assert_eq!(sizes, [500, 500, 201]);
}

#[test]
fn an_empty_input_sends_no_batch() {
    let scratch = Scratch::new();
    scratch.run("-- SCRIPTED", "\n").exits(0).says("0 messages");
    assert!(scratch.batches("primary").is_empty());
}

#[test]
fn a_batch_ends_before_an_id_repeats() {
    let scratch = Scratch::new();
    let records = ["a", "b", "a"].map(|id| json!({"id": id, "value": 1}).to_string());
    scratch
        .run("--format records -- SCRIPTED", &records.join("\n"))
        .exits(0);
    assert_eq!(scratch.got("primary", "id"), json!([["a", "b"], ["a"]]));
}

#[test]
fn a_batch_ends_before_it_outgrows_its_memory() {
    let scratch = Scratch::new();
    let line = format!("ok {}\n", "x".repeat(25 << 20));
    scratch.run("-- SCRIPTED", &line.repeat(3)).exits(0);
    let size = line.len() - 1;
    assert_eq!(
        scratch.got("primary", "size"),
        json!([[size, size], [size]])
    );
}

#[test]
fn a_pause_on_a_pipe_sends_a_partial_batch() {
    let scratch = Scratch::new();
    let mut run = scratch.run_on_pipe("-- SCRIPTED", "a\n");
    wait_for("a batch", || scratch.batches("primary").pop());
    run.0.stdin.take().unwrap().write_all(b"b").unwrap();
    scratch.ends(&mut run, 0).says("2 success");
    assert_eq!(scratch.got("primary", "value"), json!([["a"], ["b"]]));
}

#[test]
fn a_file_loses_nothing_at_the_edge_of_a_batch() {
    for (size, lines, sizes) in [(1, 3, &[1, 1, 1][..]), (2, 4, &[2, 2]), (5, 1, &[1])] {
        let scratch = Scratch::new();
        let flags = format!("--batch-size {size} -- SCRIPTED");
        scratch.run(&flags, &"ok\n".repeat(lines)).exits(0);
        let got: Vec<_> = scratch.batches("primary").iter().map(Vec::len).collect();
        assert_eq!(got, sizes);
    }
}

#[test]
fn a_run_fails_if_its_input_may_hold_messages_that_were_not_sent() {
    for (before, change, said) in [
        ("ok\n", "echo new >>input", "input grew during the run"),
        // As a rotation does it.
        ("ok\n", "mv input old; echo new >input", "moved or replaced"),
        ("ok\n", "echo no >input", "was changed"),
        ("ok\nok\n", "echo new >input", "was changed"),
        ("", "echo new >>input", "input grew during the run"),
    ] {
        let scratch = Scratch::new();
        let mut run = scratch.run(&format!("-- {change}; SCRIPTED"), before);
        run.exits(1).says(said).says("so keep it");
    }
}

#[test]
fn a_run_fails_if_the_file_on_its_stdin_was_rotated() {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("input"), "ok\n").unwrap();
    let mut run = scratch.udsink("run -- mv input old; echo new >input; SCRIPTED");
    run.stdin(File::open(scratch.path("input")).unwrap());
    run.exits(1).says("stdin was changed, moved or replaced");
}

#[test]
fn a_bad_record_ends_the_run_after_those_before_it() {
    let scratch = Scratch::new();
    let input = "{\"value\": 1}\n\n{\"valu\": 2}\n{\"value\": 3}\n";
    let printed = scratch.run("--format records -- SCRIPTED", input).exits(2);
    printed.says("input: line 3: unknown field `valu`");
    assert_eq!(scratch.results(), ["success/1"]);
    assert_eq!(scratch.departed(), 1);
}

#[test]
fn records_that_are_read_as_lines_by_default_draw_a_note() {
    for (flags, noted) in [("-- SCRIPTED", true), ("--format lines -- SCRIPTED", false)] {
        let scratch = Scratch::new();
        let printed = scratch.run(flags, "{\"value\": 1}").exits(0);
        assert_eq!(printed.err.contains("--format records"), noted);
    }
}

#[test]
fn compressed_input_is_refused_before_anything_is_sent() {
    let scratch = Scratch::new();
    let mut run = scratch.run("-- SCRIPTED", "");
    std::fs::write(scratch.path("input"), b"\x1f\x8b\x08\0\npiece\n").unwrap();
    run.exits(2).says("compressed with gzip");
    assert!(scratch.batches("primary").is_empty());
}

#[test]
fn bad_usage_starts_no_sink() {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("kept"), "ok").unwrap();
    for (words, complaint) in [
        (
            "--input kept",
            "<--image <IMAGE>|--socket-dir <DIR>|COMMAND>",
        ),
        ("./sink", "udsink run [OPTIONS] -- <COMMAND>..."),
        ("--input gone -- SCRIPTED", "cannot read gone: No such file"),
        ("--input . -- SCRIPTED", "it is a directory"),
        (
            "--input kept --results ./kept -- SCRIPTED",
            "would overwrite the input",
        ),
        (
            "--results gone/results -- SCRIPTED",
            "cannot write gone/results",
        ),
        ("--image sink -- SCRIPTED", "cannot be used with"),
        ("--env UDSINK_UNSET -- SCRIPTED", "no such variable is set"),
        ("--on-failure retry -- SCRIPTED", "stop, fallback, drop"),
    ] {
        scratch
            .udsink(&format!("run {words}"))
            .exits(2)
            .says(complaint);
    }
    assert_eq!(
        (scratch.departed(), scratch.read("kept").as_str()),
        (0, "ok")
    );
}

#[test]
fn a_terminal_shows_progress() {
    let scratch = Scratch::new();
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut command = scratch.udsink("run -- SCRIPTED");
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
