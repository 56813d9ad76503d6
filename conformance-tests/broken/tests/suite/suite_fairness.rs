//! What the engine accepts, the suite accepts.

use udsink_conformance::{Check, Report, Role, Verdict};

use crate::support::{sdk, sink};

fn with(report: &Report, verdict: Verdict) -> Vec<&'static str> {
    let outcomes = report.outcomes.iter();
    let chosen = outcomes.filter(|outcome| outcome.verdict == verdict);
    chosen.map(|outcome| outcome.case.id).collect()
}

#[tokio::test]
async fn a_sink_with_no_fault_passes_every_case() {
    let report = sdk("").run().await.unwrap();
    report.assert_passed();
    // Other systems have no /proc.
    let skipped = with(&report, Verdict::Skipped);
    assert!(skipped.is_empty() || !cfg!(target_os = "linux"), "{report}");
}

#[tokio::test]
async fn results_may_come_in_any_order_and_framing() {
    let check = Check::new(sink("quirk/odd-framing")).strict(true);
    let report = check.only("eot").only("batch").run().await.unwrap();
    report.assert_passed();
}

#[tokio::test]
async fn a_sink_may_warm_up_or_take_batches_in_turn() {
    for (quirk, cases) in [
        ("quirk/warms-up", "ready"),
        ("quirk/one-batch-at-a-time", "batch"),
    ] {
        let check = Check::new(sink(quirk)).strict(true).only(cases);
        check.run().await.unwrap().assert_passed();
    }
}

#[tokio::test]
async fn a_sink_that_exits_with_its_engine_breaks_no_must() {
    let check = Check::new(sink("quirk/exits-with-its-engine"));
    let report = check.only("client").only("redelivery").run().await.unwrap();
    report.assert_passed();
    assert_eq!(
        with(&report, Verdict::Warned),
        ["client/outlived", "client/closed"]
    );
}

#[tokio::test]
async fn any_legal_status_passes_and_is_turned_into_advice() {
    let check = Check::new(sink("quirk/every-status")).roles(Role::ALL.to_vec());
    let report = check.strict(true).run().await.unwrap();
    report.assert_passed();
    let advice = report.advice.join("\n");
    for need in [
        "sink.fallback",
        "sink.onSuccess",
        "serving store",
        "1.8.2",
        "Kafka, NATS or generator source ignores a NACK",
        "retryStrategy",
    ] {
        assert!(advice.contains(need), "{advice}");
    }
}

#[tokio::test]
async fn a_sink_that_only_succeeds_needs_no_other_sink() {
    let report = Check::new(sink("")).only("batch/1").run().await.unwrap();
    let [advice] = &report.advice[..] else {
        panic!("{report}")
    };
    assert!(advice.contains("needs no other sink"), "{advice}");
}

#[tokio::test]
async fn a_sink_is_checked_in_its_own_roles_only() {
    // As the primary sink it gives an unknown status.
    let check = Check::new(sink("role/primary/statuses")).roles([Role::Fallback]);
    let report = check
        .only("role/*/statuses")
        .only("batch/1")
        .run()
        .await
        .unwrap();
    assert_eq!(
        with(&report, Verdict::Passed),
        ["batch/1", "role/fallback/statuses"]
    );
    assert!(report.passed() && report.advice.is_empty(), "{report}");
}

#[tokio::test]
async fn what_an_sdk_cannot_express_is_skipped() {
    let check = sdk("quirk/few-statuses")
        .only("status/serve")
        .only("status/nack*");
    let report = check.only("role/fallback/mended").run().await.unwrap();
    assert_eq!(with(&report, Verdict::Passed), ["role/fallback/mended"]);
    assert_eq!(with(&report, Verdict::Skipped).len(), 4, "{report}");
}

#[tokio::test]
async fn asking_for_a_new_engine_does_not_make_a_nack_safe() {
    let check = sdk("quirk/new-engines-only").only("status/nack-old-engine");
    let report = check.run().await.unwrap();
    assert_eq!(report.outcomes[0].verdict, Verdict::Failed);
}

#[tokio::test]
async fn cases_that_share_a_directory_take_turns_and_leave_it_empty() {
    let dir = tempfile::tempdir().unwrap();
    let check = sdk("").socket_dir(dir.path()).only("start").only("info");
    // It is spawned to show that it can be.
    let report = tokio::spawn(async move { check.run().await })
        .await
        .unwrap()
        .unwrap();
    report.assert_passed();
    assert_eq!(
        with(&report, Verdict::Skipped),
        ["start/missing-directory", "start/long-path"]
    );
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}
