//! What counts as lost, as repeated, and as not proved.

use crate::scratch::Scratch;

const CALM: &str = "--messages 40 --faults 0";

#[test]
fn repeats_are_counted_and_fail_only_exactly_once() {
    let run = Scratch::new().verify("repeats", CALM, 0);
    assert!(run.count("repeated") > 0);
    assert_eq!(run.count("repeated"), run.count("redelivered"));

    let flags = format!("{CALM} --exactly-once");
    let run = Scratch::new().verify("repeats", &flags, 1);
    assert_eq!(run.report["verdict"], "repeated");
    run.says("Write under a unique key");

    // Twice, since a sink that remembers ids must not know those of the next run.
    let scratch = Scratch::new();
    assert!(scratch.verify("idempotent", &flags, 0).count("redelivered") > 0);
    scratch.verify("idempotent", &flags, 0);
}

#[test]
fn a_mark_that_a_template_holds_twice_is_no_repeat() {
    for read in ["cat out", "cut -d, -f1 out"] {
        let flags = format!("{CALM} --exactly-once --read '{read}'");
        for (sink, status) in [("idempotent", 0), ("repeats", 1)] {
            let scratch = Scratch::new();
            scratch.write("input", "{{mark}},order {{mark}}");
            scratch.verify(sink, &format!("{flags} --batch-size 5"), status);
        }
    }
}

#[test]
fn diverted_messages_are_not_looked_for_and_alone_prove_nothing() {
    let scratch = Scratch::new();
    scratch.write("input", "good {{mark}}\nbad {{mark}}");
    let run = scratch.verify("diverts", &format!("{CALM} --read 'grep good out'"), 0);
    assert_eq!((run.count("found"), run.count("diverted")), (20, 20));

    scratch.write("input", "bad {{mark}}");
    let run = scratch.verify("diverts", &format!("{CALM} --read false"), 1);
    run.says("diverted every message")
        .says("nothing was proved");
}

#[test]
fn a_nack_is_redelivered_with_a_warning() {
    let run = Scratch::new().verify("nacks", CALM, 0);
    assert_eq!(run.count("found"), 40);
    run.says("would have lost them");
}

#[test]
fn a_sink_that_crashes_is_started_again() {
    let run = Scratch::new().verify("crashes", CALM, 0);
    assert_eq!(run.each("faults", "/exit"), [3]);
    run.says("exited by itself");
}

#[test]
fn a_sink_that_never_recovers_proves_nothing() {
    let run = Scratch::new().verify("breaks-down", &format!("{CALM} --timeout 5s"), 1);
    assert_eq!(run.report["verdict"], "unproved");
    assert!(run.count("found") > 0 && run.count("lost") == 0);
    run.says("settled no message in 5s")
        .says("FAILURE: no <room>")
        .says("the disk is");
    assert!(!run.out.contains('\x1b'));

    let run = Scratch::new().verify("hangs", "--timeout 5s", 1);
    run.says("did not answer a batch");
}

#[test]
fn a_sink_that_does_not_come_up_proves_nothing() {
    for (flags, why) in [
        (
            "-- sh -c 'echo no URL >&2; exit 7'",
            "its stderr ends: no URL",
        ),
        (
            "--timeout 200ms -- sleep 1000",
            "--socket-dir /var/run/numaflow",
        ),
    ] {
        let scratch = Scratch::new();
        let run = scratch.ended(scratch.command(flags).output().unwrap(), 1);
        run.says(why).says("nothing was proved");
    }
}

#[test]
fn settle_reads_again_while_the_sink_runs() {
    // It fails, then shows a part, and from its third call on shows all if the sink is alive.
    let read = "echo >>calls; case $(wc -l <calls) in *1) exit 1;; *2) head -n 5 out;; \
                *) kill -0 $(cat pids) && cat out;; esac";
    let scratch = Scratch::new();
    scratch.verify("files", &format!("{CALM} --settle 10m --read '{read}'"), 0);
    assert_eq!(scratch.read("calls"), "\n\n\n");

    let flags = format!("{CALM} --settle 200ms --read 'head -n 30 out'");
    let run = Scratch::new().verify("files", &flags, 1);
    assert_eq!(run.count("lost"), 10);
    run.says("give it time with --settle");
}

#[test]
fn what_a_sink_writes_as_it_stops_is_not_lost() {
    let run = Scratch::new().verify("acks-early", "--messages 5 --faults 0", 0);
    run.says("5 marks showed only after the sink had stopped");
}

#[test]
fn a_read_that_fails_is_no_verdict() {
    for (read, why) in [
        (
            "'cat out; echo no table >&2; exit 3'",
            "its stderr ends: no table",
        ),
        ("'cat out; sleep 1000' --timeout 5s", "did not end in 5s"),
    ] {
        let run = Scratch::new().verify("files", &format!("{CALM} --read {read}"), 2);
        run.says(why).says("no verdict");
        assert!(run.out.is_empty() && run.report.is_null());
    }
}
