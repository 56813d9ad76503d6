//! Every case fails a sink that has its fault, and for that fault's reason.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use udsink_conformance::{Role, Verdict};

use crate::support::sdk;

/// Each case, with a part of what it has to report.
const CAUGHT: &[(&str, &str)] = &[
    ("info/format", "no newline after it"),
    ("info/sdk-version", "refuses rust SDK 0.1.0"),
    ("info/engine-version", "\"latest\""),
    ("info/complete", "no `version`"),
    ("info/after-bind", "nothing listened"),
    ("info/whole", "at first held `{`"),
    ("handshake/reply", "not `handshake{sot}`"),
    ("eot/own-frame", "results in the EOT frame (3 of 3)"),
    ("eot/once", "a second EOT"),
    ("eot/awaited", "missing"),
    ("batch/1", "missing"),
    ("batch/500", "missing"),
    ("batch/5000", "missing"),
    ("batch/sequence", "unknown"),
    ("batch/opaque-ids", "-Ab+/9w==-0"),
    ("redelivery/retry", "missing"),
    ("redelivery/new-stream", "missing"),
    ("value/empty", "choked"),
    ("value/binary", "choked"),
    ("value/large", "limit is: 4194304"),
    ("field/no-watermark", "choked"),
    ("field/unknown-watermark", "choked"),
    ("field/no-metadata", "choked"),
    ("field/no-keys", "choked"),
    ("field/from-the-future", "failed to decode"),
    ("ready/during-batch", "IsReady said false"),
    ("ready/handler-pending", "IsReady said false"),
    ("ready/after-failure", "IsReady said false"),
    ("role/primary/files", "0.1.0 as the primary sink"),
    ("role/primary/statuses", "the status 9"),
    ("role/primary/by-default", "exited before it was up"),
    ("role/fallback/statuses", "from the fallback sink"),
    ("role/fallback/mended", "FALLBACK for"),
    ("role/fallback/dead-end", "where SUCCESS was due"),
    ("role/fallback/panic", "UDF_EXECUTION_ERROR(udsink)"),
    ("role/on-success/files", "0.3.0 as the on-success sink"),
    ("role/on-success/statuses", "from the on-success sink"),
    ("role/on-success/mended", "FALLBACK for"),
    ("role/on-success/dead-end", "where SUCCESS was due"),
    ("client/outlived", "the sink exited"),
    ("client/closed", "the sink exited"),
    ("client/orphan", "2 handlers running"),
    ("status/success", "where SUCCESS was due"),
    ("status/failure", "where FAILURE was due"),
    ("status/failure-text", "grer"),
    ("status/fallback", "where FALLBACK was due"),
    ("status/serve", "as the `serve_response`"),
    ("status/serve-empty", "no `serve_response`"),
    ("status/on-success", "an `on_success_msg`"),
    ("status/on-success-message", "the keys [\"\", \"b\""),
    ("status/on-success-metadata", "the user metadata {}"),
    ("status/on-success-no-metadata", "with `metadata`"),
    ("status/nack", "where NACK was due"),
    ("status/nack-options", "\"max_deliveries\":null"),
    ("status/nack-old-engine", "older than 1.8.2"),
    ("status/mixed", "was due"),
    ("fidelity/value", "as `value`"),
    ("fidelity/keys", "as `keys`"),
    ("fidelity/headers", "as `headers`"),
    ("fidelity/event-time", "as `event_time`"),
    ("fidelity/watermark", "as `watermark`"),
    ("fidelity/no-watermark", "for none"),
    ("fidelity/user-metadata", "as `user_metadata`"),
    ("fidelity/system-metadata", "as `system_metadata`"),
    ("fidelity/order", "as `position`"),
    ("handler/forgotten-id", "where FAILURE was due"),
    ("handler/forgotten-text", "with no text"),
    ("handler/early-return", "missing"),
    ("handler/repeated-id", "repeated"),
    ("handler/conflict", "where FAILURE was due"),
    ("handler/unknown-id", "unknown: [\"stranger\"]"),
    ("handler/no-phantom", "3 calls"),
    ("handler/quiet-log", "a flood"),
    ("handler/private-log", "the payload on stderr"),
    ("size/batch", "missing"),
    ("size/message", "limit is: 33554432"),
    ("size/results", "limit is: 67108864"),
    ("size/one-result", "limit is: 67108864"),
    ("size/request", "no error"),
    ("size/batch-limit", "all 101"),
    ("size/flat-memory", "MiB more memory"),
    ("peer/no-handshake", "the stream broke"),
    ("peer/second-handshake", "no error"),
    ("peer/empty-frame", "no error"),
    ("peer/undecodable", "the stream broke"),
    ("peer/empty-batch", "an empty batch"),
    ("peer/half-close", "the client has closed"),
    ("panic/no-ack", "where FAILURE was due"),
    ("panic/status", "the error Unknown"),
    ("panic/mid-batch", "channel closed"),
    ("panic/backtrace", "no backtrace"),
    ("panic/stderr", "with no \"the scripted crash\""),
    ("panic/drain", "the stream broke"),
    ("panic/exit", "exit status: 0"),
    ("stop/exit-status", "exit status: 143"),
    ("stop/mid-batch", "the stream broke"),
    ("stop/handler-pending", "the stream broke"),
    ("stop/sigint", "exit status: 130"),
    ("stop/files", "is still there"),
    ("start/after-kill", "exited before it was up"),
    ("start/live-socket", "was removed or replaced"),
    ("start/regular-file", "was removed or replaced"),
    ("start/missing-directory", "exited before it was up"),
    ("start/long-path", "does not name the path"),
];

/// The cases whose fault is a hang, with what they are left waiting for.
const HUNG: &[(&str, &str)] = &[
    ("info/socket", "a reply to IsReady"),
    ("eot/sent", "EOT, with 3 of 3 results in"),
    ("batch/several-streams", "the handshake"),
    ("ready/idle", "IsReady to say true"),
    ("role/fallback/files", "fb-sink.sock"),
    ("client/vanished", "the handshake"),
    ("client/input-closed", "the first handler to return"),
    ("client/side-by-side", "EOT, with 0 of 3 results in"),
    ("handler/twin-requests", "EOT, with 0 of 2 results in"),
    ("stop/idle", "the sink to exit"),
    ("stop/deadline", "the sink to exit"),
];

/// What is wrong with the way that the case treats its fault.
async fn missed((id, reason): (&str, &str), hangs: bool) -> Option<String> {
    let limit = Duration::from_secs(if hangs { 8 } else { 120 });
    let report = sdk(id).only(id).timeout(limit).run().await.unwrap();
    let [outcome] = &report.outcomes[..] else {
        return Some(format!("{id} is not one case"));
    };
    let caught = (outcome.failure.as_ref())
        .is_some_and(|failure| failure.got.contains(reason) && failure.timed_out == hangs);
    (!caught || outcome.verdict != Verdict::Failed || report.passed())
        .then(|| format!("{reason:?} was due in:\n{outcome}"))
}

async fn all_caught(cases: &[(&str, &str)], hangs: bool, at_once: usize) {
    let tried = stream::iter(cases).map(|&case| missed(case, hangs));
    let missed: Vec<_> = tried.buffer_unordered(at_once).collect().await;
    let missed: String = missed.into_iter().flatten().collect();
    assert!(missed.is_empty(), "{missed}");
}

#[tokio::test]
async fn each_case_catches_its_fault() {
    all_caught(CAUGHT, false, 6).await;
}

#[tokio::test]
async fn each_hang_is_reported_as_a_time_out() {
    all_caught(HUNG, true, HUNG.len()).await;
}

#[tokio::test]
async fn a_status_that_only_a_large_or_retried_message_draws_is_caught() {
    for fault in ["diverts/large", "diverts/retried"] {
        let check = sdk(fault).roles(Role::ALL.to_vec()).only("role/*/statuses");
        let report = check.run().await.unwrap();
        let illegal = (report.outcomes.iter())
            .filter_map(|outcome| outcome.failure.as_ref())
            .filter(|failure| failure.got.ends_with(" sink"));
        assert_eq!(illegal.count(), 3, "{report}");
    }
}

#[test]
fn every_case_has_a_fault() {
    let mut faults: Vec<_> = CAUGHT.iter().chain(HUNG).map(|(id, _)| *id).collect();
    let mut cases: Vec<_> = (sdk("").cases().unwrap().iter())
        .map(|case| case.id)
        .collect();
    faults.sort_unstable();
    cases.sort_unstable();
    assert_eq!(faults, cases);
}
