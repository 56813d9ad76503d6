//! No seed lets a faulty sink through, or fails a sound one. The faults are the default ones.

use crate::scratch::{Run, Scratch, on_each_seed};

fn flags(seed: u64) -> String {
    format!("--seed {seed}")
}

/// Every loss is put down to one of these kinds of fault, and to this cause.
#[track_caller]
fn assert_blames(run: &Run, kinds: &[&str], cause: &str) {
    assert_eq!(run.report["verdict"], "lost");
    for kind in run.each("losses", "/fault/kind") {
        assert!(kinds.iter().any(|one| kind == *one), "{}", run.out);
    }
    run.says(cause);
}

#[test]
fn a_sink_that_acknowledges_before_it_flushes_is_caught() {
    on_each_seed(|seed| {
        let run = Scratch::new().verify("acks-early", &flags(seed), 1);
        let kinds = ["kill", "kill-after-ack", "kill-twice"];
        assert_blames(&run, &kinds, "still in its memory");
    });
}

#[test]
fn a_sink_that_takes_any_status_for_success_is_caught() {
    on_each_seed(|seed| {
        let run = Scratch::new().verify_http("any-status", &(flags(seed) + " --outage 50ms"), 1);
        let kinds = ["http-429", "http-500", "http-503"];
        assert_blames(&run, &kinds, "takes an HTTP error status for success");
        assert_eq!(run.each("losses", "/lost").len(), 3);
    });
}

#[test]
fn a_sink_that_swallows_a_connection_error_is_caught() {
    on_each_seed(|seed| {
        let flags = flags(seed) + " --outage 50ms";
        let run = Scratch::new().verify_http("swallows-errors", &flags, 1);
        let kinds = ["refuse", "cut-request"];
        assert_blames(&run, &kinds, "swallows a connection error");
    });
}

#[test]
fn the_same_sink_passes_without_those_mistakes() {
    on_each_seed(|seed| {
        let run = Scratch::new().verify_http("http", &(flags(seed) + " --outage 50ms"), 0);
        assert_eq!(run.count("found"), 3000);
        run.says(
            "12 faults: 1 cut-reply, 1 cut-request, 1 cut-socket, 1 http-429, 1 http-500, \
             1 http-503, 1 kill, 1 kill-after-ack, 1 kill-twice, 1 refuse, 1 stall, 1 terminate",
        );
    });
}

#[test]
fn the_file_sink_passes() {
    on_each_seed(|seed| {
        let run = Scratch::new().verify("files", &format!("--seed {seed}"), 0);
        assert_eq!((run.count("sent"), run.count("found")), (3000, 3000));
        assert_eq!(run.each("faults", "/kind").len(), 12);
    });
}

#[test]
fn a_seed_repeats_the_plan_and_not_the_marks() {
    let scratch = Scratch::new();
    let plan = |run: &Run| (run.each("faults", "/kind"), run.each("faults", "/message"));
    let first = scratch.verify("files", "", 0);
    let seed = first.count("seed");
    assert!(first.err.contains(&format!("--seed {seed}\n")));
    assert!(first.out.contains(&format!("--seed {seed},")));

    // The first run's rows are still there.
    let second = scratch.verify("stores-nothing", &flags(seed), 1);
    assert_eq!((second.count("lost"), second.count("found")), (3000, 0));
    second.says("--read shows no mark at all");
    assert_eq!(plan(&first), plan(&second));
    let other = scratch.verify("files", &flags(seed + 1), 0);
    assert_ne!(plan(&first), plan(&other));
}
