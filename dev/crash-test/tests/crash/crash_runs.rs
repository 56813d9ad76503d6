use udsink_crash_test::{Fault, Plan, Report, Sink};

async fn run(sink: Sink, messages: u64, faults: u64, only: &[Fault]) -> Report {
    let dir = tempfile::tempdir().unwrap();
    let plan = Plan {
        messages,
        faults,
        only: only.to_vec(),
        seed: 7,
    };
    let report = plan
        .run(crate::SUBJECT.as_ref(), sink, dir.path())
        .await
        .unwrap();
    println!("{sink}\n{report}");
    assert!(report.acknowledged >= messages);
    assert_eq!(report.faults.values().sum::<u64>(), faults);
    report
}

#[tokio::test]
async fn the_file_sink_loses_nothing() {
    let report = run(Sink::Files, 15_000, 16, &[]).await;
    assert!(report.is_sound() && report.resent > 0);
    assert_eq!((report.faults.len(), report.audits.len()), (8, 1));
}

#[tokio::test]
async fn windowed_loses_nothing() {
    let report = run(Sink::Windowed, 15_000, 24, &[]).await;
    assert!(report.is_sound() && report.kills_in_flush >= 2 && report.audits[0].retries >= 8);
    assert_eq!(report.faults.len(), 12);
}

#[tokio::test]
async fn a_fan_out_loses_nothing_in_either_branch() {
    let report = run(Sink::FanOut, 15_000, 24, &[]).await;
    assert!(report.is_sound());
    assert_eq!((report.faults.len(), report.audits.len()), (12, 2));
}

#[tokio::test]
async fn a_sink_that_acknowledges_too_early_is_caught() {
    for (sink, kill) in [
        (Sink::Hasty, Fault::Kill),
        (Sink::HastyWindowed, Fault::FlushKill),
    ] {
        assert!(run(sink, 3000, 2, &[Fault::Terminate]).await.is_sound());
        let report = run(sink, 20_000, 3, &[kill]).await;
        assert!(!report.is_sound() && report.audits[0].lost > 0);
    }
}
