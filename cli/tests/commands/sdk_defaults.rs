//! The commands with a sink on the SDK's defaults: its budget for diverting, its reasons, its dead
//! letters and its check for a volume.

use std::fs;

use crate::scratch::{Exits, Scratch, json_lines};

#[test]
fn reasons_are_counted_by_kind_and_shown_with_their_text() {
    let scratch = Scratch::new();
    let input: String = (0..200).map(|n| format!("\"order {n}\"\n")).collect();
    let printed = scratch.run("--fallback SDK -- SDK", &input).exits(0);
    let last = json_lines(&scratch.read("results")).remove(199);
    let kind = last["reason_kind"].as_str().unwrap();
    assert!(last["reason"].as_str().unwrap().contains("order 199"));
    printed
        .says(&format!(
            "reasons for the fallback 200 {kind} (first on line 1: "
        ))
        .says("order 0");
}

#[test]
fn run_keeps_the_budget_for_diverting_and_names_the_remedy() {
    let scratch = Scratch::new();
    let input = "bad\n".repeat(3000);
    let printed = scratch.run("--retries 0 -- SDK", &input).exits(1);
    printed
        .says("ran out of retries")
        .says("UDSINK_DIVERT_LIMIT");
    assert_eq!(scratch.results().len(), 1500);

    let printed = scratch
        .run("--env UDSINK_DIVERT_LIMIT=none -- SDK", &input)
        .exits(1);
    printed.says("3,000 of 3,000 messages ended in no sink");
}

#[test]
fn check_and_bench_lift_the_budget() {
    let scratch = Scratch::new();
    let mut check = scratch.udsink("check --only batch/5000 --timeout 120s -- SDK");
    let report = check.exits(0).out;
    assert!(report.contains("FALLBACK for 5000 of 5000"), "{report}");

    // Were the budget kept, the first message past it would fail.
    let bench = "bench --batch-size 2000 --duration 0 --warm-up 0 --rounds 1";
    let printed = scratch
        .udsink(&format!("{bench} -- SDK"))
        .env("UDSINK_DIVERT_LIMIT", "0")
        .exits(1);
    printed.says("FALLBACK");
    assert!(!printed.err.contains("budget"), "{}", printed.err);
}

#[test]
fn only_check_allows_nacks() {
    let scratch = Scratch::new();
    let sink = "-- echo ${UDSINK_ALLOW_NACK-unset} >allowed; SCRIPTED";
    for (command, allowed) in [("check --only batch/1", "true\n"), ("run", "unset\n")] {
        let mut command = scratch.udsink(&format!("{command} {sink}"));
        command.env_remove("UDSINK_ALLOW_NACK").exits(0);
        assert_eq!(scratch.read("allowed"), allowed);
    }
}

#[test]
fn a_replay_reads_only_what_the_file_held_at_the_start() {
    let scratch = Scratch::new();
    let sinks = "--env UDSINK_DIVERT_LIMIT=none --fallback SDK -- SDK";
    scratch.run(sinks, &"bad\n".repeat(3000)).exits(0);
    let letters = "dead/local.0.jsonl";
    let mut by_name = scratch.udsink(&format!("run --format records --input {letters} {sinks}"));
    by_name
        .exits(1)
        .says("3,000 fallback")
        .says("grew during the run");

    let mut on_stdin = scratch.udsink(&format!("run --format records {sinks}"));
    on_stdin.stdin(fs::File::open(scratch.path(letters)).unwrap());
    on_stdin.exits(1).says("6,000 fallback");
    assert_eq!(scratch.read(letters).lines().count(), 12_000);
}

#[test]
fn the_safeguards_of_a_cluster_are_lifted_only_outside_a_numaflow_pod() {
    let scratch = Scratch::new();
    // A file system in memory, which a deployed sink refuses wherever this test runs.
    let memory = tempfile::tempdir_in("/dev/shm").unwrap();
    std::os::unix::fs::symlink(memory.path(), scratch.path("dead")).unwrap();
    let in_a_cluster = |words: &str| {
        let mut command = scratch.udsink(words);
        command.env("KUBERNETES_SERVICE_HOST", "kubernetes.invalid");
        command.env_remove("NUMAFLOW_POD");
        command
    };
    let in_a_numaflow_pod = |words: &str| {
        let mut command = in_a_cluster(words);
        command.env("NUMAFLOW_POD", "orders-0");
        command
    };

    // Such as a CI job's pod.
    in_a_cluster("run --fallback SDK -- SDK").exits(0);
    in_a_cluster("check --roles fallback --only batch/1 -- SDK").exits(0);

    let refused = in_a_numaflow_pod("run --fallback SDK -- SDK").exits(1);
    refused.says("would be lost with the pod");
    in_a_numaflow_pod("run --env UDSINK_ALLOW_EPHEMERAL_STORAGE=true --fallback SDK -- SDK")
        .exits(0);

    let show = "run -- echo ${UDSINK_SHOW_PANIC_TEXT-unset} >shown; SCRIPTED";
    in_a_cluster(show).exits(0);
    assert_eq!(scratch.read("shown"), "true\n");
    in_a_numaflow_pod(show).exits(0);
    assert_eq!(scratch.read("shown"), "unset\n");
}
