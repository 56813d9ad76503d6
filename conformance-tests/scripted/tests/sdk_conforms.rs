//! udsink keeps every rule of the protocol.

use udsink_conformance::{Check, Profile, Role, Verdict, launch::Subject};

fn check(profile: Profile) -> Check {
    let sink = Subject::command([env!("CARGO_BIN_EXE_scripted-udsink")]);
    Check::new(sink)
        .profile(profile)
        .roles(Role::ALL.to_vec())
        .strict(true)
}

#[tokio::test]
async fn the_sink_profile_passes() {
    check(Profile::Sink).run().await.unwrap().assert_passed();
}

#[tokio::test]
async fn the_sdk_profile_passes_with_nothing_skipped() {
    let report = check(Profile::Sdk).run().await.unwrap();
    report.assert_passed();
    // Other systems have no /proc.
    let passed = |verdict| verdict == Verdict::Passed || !cfg!(target_os = "linux");
    assert!(
        report
            .outcomes
            .iter()
            .all(|outcome| passed(outcome.verdict)),
        "{report}"
    );
}
