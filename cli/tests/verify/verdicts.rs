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
fn a_repeat_at_the_stop_fails_exactly_once() {
    let run = Scratch::new().verify("repeats-at-its-stop", &format!("{CALM} --exactly-once"), 1);
    assert_eq!(run.report["verdict"], "repeated");
}

#[test]
fn a_read_that_shows_everything_twice_is_suspected() {
    let run = Scratch::new().verify("plain", &format!("{CALM} --read 'cat out out'"), 0);
    assert_eq!(run.count("repeated"), 40);
    run.says("have --read print only one");
}

#[test]
fn reused_ids_catch_a_sink_that_knows_messages_by_their_ids() {
    let flags = "--messages 2500 --faults 0 --batch-size 5000 --reuse-ids";
    let run = Scratch::new().verify("idempotent", flags, 1);
    assert_eq!((run.count("found"), run.count("lost")), (1000, 1500));
}

#[test]
fn a_sink_that_diverts_everything_after_a_fault_has_not_recovered() {
    let flags = "--messages 40 --faults 1 --only kill-after-ack";
    let run = Scratch::new().verify("gives-up", flags, 1);
    assert_eq!((run.count("found"), run.count("diverted")), (11, 29));
    run.says("after the kill-after-ack at message 11, it diverted every message")
        .says("29 good messages were diverted");
    Scratch::new().verify("gives-up", &format!("{flags} --allow-diverted"), 1);
}

#[test]
fn a_run_ends_before_the_budget_for_diverting_would_slow_it() {
    let flags = "--faults 1 --only kill-after-ack --batch-size 100";
    let run = Scratch::new().verify("gives-up", flags, 1);
    assert!((400..1000).contains(&run.count("diverted")), "{}", run.out);
    run.says("went on diverting every message");

    let scratch = Scratch::new();
    scratch.write("input", "not JSON {{mark}}");
    let run = scratch.verify("table:compares", "--faults 0", 1);
    assert_eq!(run.count("diverted"), 500);
    run.says("Check that the template and --format suit it");
}

#[test]
fn good_messages_may_be_diverted_on_request() {
    let flags = "--messages 40 --faults 1 --only http-503 --outage 10ms --allow-diverted";
    let run = Scratch::new().verify_http("diverts-errors", &format!("{flags} --batch-size 1"), 0);
    run.says("were diverted although the sink stored their template at other times");
}

#[test]
fn a_mark_is_found_in_base64_as_tools_wrap_it() {
    let flags = format!("{CALM} --exactly-once --read 'base64 out'");
    assert_eq!(Scratch::new().verify("plain", &flags, 0).count("found"), 40);
}

#[test]
fn a_sink_that_is_slow_to_start_is_awaited_each_time() {
    let scratch = Scratch::new();
    let flags = "--messages 40 --faults 2 --only kill-twice --env VERIFY_SINK=files";
    let mut command = scratch.command(&format!(r#"{flags} -- sh -c 'sleep 1; exec "$0" "$@"'"#));
    command.arg(std::env::current_exe().unwrap());
    let run = scratch.ended(command.args(crate::sinks::ARGS).output().unwrap(), 0);
    assert_eq!(run.each("faults", "/exit"), [137, 137]);
}

#[test]
fn the_output_of_read_is_streamed() {
    // The command's parent is `udsink`.
    let read = "head -c 100000000 /dev/zero; cat out; grep VmHWM /proc/$PPID/status >peak; true";
    let scratch = Scratch::new();
    let flags = format!("{CALM} --timeout 4m --read '{read}'");
    assert_eq!(scratch.verify("plain", &flags, 0).count("found"), 40);
    if cfg!(target_os = "linux") {
        let peak = scratch.read("peak");
        let kib: u64 = peak.split_whitespace().nth(1).unwrap().parse().unwrap();
        assert!(kib < 70_000, "{peak}");
    }
}

#[test]
fn a_read_that_works_only_once_the_sink_has_stopped_will_do() {
    let flags = format!("{CALM} --read '! kill -0 $(cat pids) && cat out'");
    let run = Scratch::new().verify("plain", &flags, 0);
    assert_eq!(run.report["notes"], serde_json::json!([]));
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
    run.says("the sink diverted every message of the template on line 2");

    scratch.write("input", "bad {{mark}}");
    let run = scratch.verify("diverts", &format!("{CALM} --read false"), 1);
    run.says("diverted every message")
        .says("nothing was proved");
}

#[test]
fn a_nack_is_redelivered_with_a_warning() {
    let run = Scratch::new().verify("nacks", &format!("{CALM} --env UDSINK_ALLOW_NACK=true"), 0);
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
    let scratch = Scratch::new();
    scratch.write("out", "");
    let run = scratch.verify("acks-early", "--messages 5 --faults 0", 0);
    run.says("5 of the writes showed only after the sink had stopped");
}

#[test]
fn a_read_that_fails_is_no_verdict() {
    for (read, why) in [
        (
            "'cat out; echo no table >&2; exit 3'",
            "its stderr ends: no table",
        ),
        ("'cat out; sleep 1000' --timeout 5s", "did not end in 5s"),
        ("'cat out; yes' --timeout 5s", "did not end in 5s"),
    ] {
        let run = Scratch::new().verify("files", &format!("{CALM} --read {read}"), 2);
        run.says(why).says("no verdict");
        assert!(run.out.is_empty() && run.report.is_null());
    }
}
