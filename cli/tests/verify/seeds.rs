//! No seed lets a faulty sink through, or fails a sound one. The faults are the default ones.

use crate::scratch::{Run, Scratch, on_each_seed};
use crate::updates::{verify_table, wrong};

/// Short outages, and a short time-out in the sink.
const QUICK: &str = " --outage 50ms --env TIME_OUT_MS=500";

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
        let run = Scratch::new().verify_http("any-status", &(flags(seed) + QUICK), 1);
        let kinds = ["http-429", "http-500", "http-503"];
        assert_blames(&run, &kinds, "takes an HTTP error status for success");
        assert_eq!(run.each("losses", "/lost").len(), 3);
    });
}

#[test]
fn a_sink_that_swallows_a_connection_error_is_caught() {
    on_each_seed(|seed| {
        let flags = flags(seed) + QUICK;
        let run = Scratch::new().verify_http("swallows-errors", &flags, 1);
        let kinds = ["refuse", "down-at-start", "cut-request", "silence"];
        assert_blames(&run, &kinds, "swallows a connection error");
    });
}

#[test]
fn a_sink_that_takes_every_error_for_bad_data_is_caught() {
    on_each_seed(|seed| {
        let run = Scratch::new().verify_http("diverts-errors", &(flags(seed) + QUICK), 1);
        assert_eq!(run.report["verdict"], "diverted");
        assert_eq!(run.count("lost"), 0);
        run.says("takes a passing error for bad data");
    });
}

#[test]
fn a_sink_with_no_time_out_is_caught() {
    on_each_seed(|seed| {
        let flags = flags(seed) + " --outage 50ms --timeout 5s";
        let run = Scratch::new().verify_http("http", &flags, 1);
        assert_eq!(run.each("faults", "/kind").last().unwrap(), "silence");
        run.says("it seems to have no time-out");
    });
}

#[test]
fn the_same_sink_passes_without_those_mistakes() {
    on_each_seed(|seed| {
        let run = Scratch::new().verify_http("http", &(flags(seed) + QUICK), 0);
        assert_eq!(run.count("found"), 3000);
        run.says(
            "14 faults: 1 cut-reply, 1 cut-request, 1 cut-socket, 1 down-at-start, 1 http-429, \
             1 http-500, 1 http-503, 1 kill, 1 kill-after-ack, 1 kill-twice, 1 refuse, 1 silence, \
             1 stall, 1 terminate",
        );
    });
}

#[test]
fn a_sink_that_stores_only_a_part_of_a_full_batch_is_caught() {
    on_each_seed(|seed| {
        let run = Scratch::new().verify("first-128", &flags(seed), 1);
        assert_eq!((run.count("largest_batch"), run.count("lost")), (500, 372));
        run.says("only a part of a large batch");
    });
}

#[test]
fn a_sink_that_keeps_whichever_write_came_last_is_caught() {
    on_each_seed(|seed| {
        let run = verify_table("last-wins", &flags(seed), 1);
        assert!(matches!(wrong(&run), [0, (1..), (1..)]), "{}", run.out);
        run.says("keeps whichever message of a key came last");
    });
}

#[test]
fn a_sink_that_forgets_the_version_of_a_deleted_key_is_caught() {
    on_each_seed(|seed| {
        let run = verify_table("forgets-deletes", &flags(seed), 1);
        assert!(matches!(wrong(&run), [0, 0, (1..)]), "{}", run.out);
        assert_eq!(run.report["verdict"], "came_back");
        run.says("(a tombstone)");
    });
}

#[test]
fn a_sink_that_writes_the_messages_of_a_key_side_by_side_is_caught() {
    on_each_seed(|seed| {
        let run = verify_table("side-by-side", &flags(seed), 1);
        assert_eq!(run.count("lost"), 0, "{}", run.out);
        run.says("writes a key's messages side by side");
    });
}

#[test]
fn later_updates_do_not_hide_a_loss() {
    // The sinks append, and this keeps the highest version of each key.
    let read =
        r#"--read "sort out | awk '{ row[\$1] = \$3 } END { for (k in row) print row[k] }'""#;
    on_each_seed(|seed| {
        for sink in ["acks-early", "first-128"] {
            let scratch = Scratch::new();
            scratch.write("input", "{{key}} {{version}} {{mark}}\n{{key}} {{version}}");
            let run = scratch.verify(sink, &format!("{read} --seed {seed}"), 1);
            assert!(run.count("found") > 0, "{}", run.out);
            assert!(matches!(wrong(&run), [(1..), 0, _]), "{}", run.out);
            assert!(!run.out.contains("tombstone"), "{}", run.out);
        }
    });
}

#[test]
fn a_sink_that_compares_versions_passes() {
    on_each_seed(|seed| {
        let run = verify_table("compares", &flags(seed), 0);
        run.says("all 100 keys are as their last acknowledged message left them");
        assert!(run.count("deleted") > 0);
        assert_eq!(run.count("found") + run.count("deleted"), 100);
        assert_eq!(run.each("faults", "/kind").last().unwrap(), "redeliver");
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
