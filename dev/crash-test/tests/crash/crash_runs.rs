use udsink_crash_test::{Fault, Plan, Report, Sink};

fn run(sink: Sink, messages: usize, faults: usize, only: &[Fault]) -> Report {
    let dir = tempfile::tempdir().unwrap();
    let plan = Plan {
        messages,
        faults,
        only: only.to_vec(),
        seed: 7,
    };
    let udsink = udsink_testkit::binary("udsink");
    let report = plan
        .run(&udsink, crate::SUBJECT.as_ref(), sink, dir.path())
        .unwrap();
    println!("{sink}\n{report}");
    assert_eq!(report.acknowledged, messages as u64);
    report
}

/// Every kind came at least twice.
#[track_caller]
fn assert_has_kinds(report: &Report, kinds: usize) {
    let faults = report.faults();
    assert!(faults.len() == kinds && faults.values().all(|&count| count >= 2));
}

#[test]
fn the_file_sink_loses_nothing() {
    let report = run(Sink::Files, 15_000, 18, &[]);
    assert!(report.is_sound() && report.redelivered > 0 && report.audits.len() == 1);
    assert_has_kinds(&report, 9);
}

#[test]
fn windowed_loses_nothing() {
    let report = run(Sink::Windowed, 15_000, 26, &[]);
    assert!(report.is_sound() && report.audits[0].retries >= 8);
    assert_has_kinds(&report, 13);
}

#[test]
fn a_fan_out_loses_nothing_in_either_branch() {
    let report = run(Sink::FanOut, 15_000, 26, &[]);
    assert!(report.is_sound() && report.audits.len() == 2);
    assert_has_kinds(&report, 13);
}

#[test]
fn a_fault_in_the_users_code_fails_a_message_or_ends_the_process() {
    for sink in [Sink::Files, Sink::Windowed] {
        for fault in [Fault::Fail, Fault::Panic] {
            let report = run(sink, 100, 1, &[fault]);
            assert!(report.is_sound() && report.faults()[&*fault.to_string()] == 1);
            // `Files` itself converts a message again after a panic.
            let is_retried_inside = sink == Sink::Files && fault == Fault::Panic;
            assert_eq!(report.redelivered == 0, is_retried_inside);
        }
    }
    let report = run(Sink::FanOut, 3000, 2, &[Fault::Crash]);
    assert!(report.is_sound() && report.exits()[&1] == 2);
}

#[test]
fn a_sink_that_acknowledges_too_early_is_caught() {
    for (sink, kill) in [
        (Sink::AcksEarly, Fault::Kill),
        (Sink::HandlerAcksEarly, Fault::FlushKill),
    ] {
        assert!(run(sink, 3000, 2, &[Fault::Terminate]).is_sound());
        let report = run(sink, 20_000, 3, &[kill]);
        assert!(!report.is_sound() && report.lost > 0);
    }
}
