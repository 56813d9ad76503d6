//! Where Amazon's S3 is stricter, or says more, than SeaweedFS.

use http::StatusCode;
use tempfile::tempdir;
use udsink_testkit::{Mock, Received};

use crate::server::destination;
use crate::sink::{Sink, clicks};

const UPLOAD_BEGUN: &str = "<Result><UploadId>1</UploadId></Result>";

fn begins_an_upload(request: &Received) -> bool {
    request
        .uri
        .query()
        .is_some_and(|query| query.starts_with("uploads"))
}

#[test]
fn every_object_and_every_part_has_the_checksum_that_object_lock_wants() {
    let s3 = Mock::start(async |request| {
        if begins_an_upload(&request) {
            ([("etag", "1")], UPLOAD_BEGUN)
        } else {
            ([("etag", "1")], "<Result><ETag>1</ETag></Result>")
        }
    });
    let env = destination(s3.address.port());
    let state = tempdir().unwrap();
    for numbers in [0..10, 10..3000] {
        Sink::collect(&env, state.path(), &clicks(numbers));
        Sink::deliver(&env, state.path());
    }
    let mut puts = s3.received();
    puts.retain(|request| request.method == "PUT");
    assert!(puts.len() >= 3, "one object, and another in parts");
    assert!(
        puts.iter()
            .all(|put| put.header("x-amz-checksum-sha256").is_some())
    );
}

#[test]
fn a_session_token_that_the_server_repeats_stays_out_of_the_log() {
    let s3 = Mock::start(async |request| {
        if begins_an_upload(&request) {
            return (StatusCode::OK, UPLOAD_BEGUN.to_owned());
        }
        let token = request.header("x-amz-security-token").unwrap();
        let hex: Vec<_> = token.bytes().map(|byte| format!("{byte:02x}")).collect();
        let details = format!("<Token-0>{token}</Token-0><Bytes>{}</Bytes>", hex.join(" "));
        let reply = format!("<Error><Code>ExpiredToken</Code>{details}</Error>");
        (StatusCode::BAD_REQUEST, reply)
    });
    let mut env = destination(s3.address.port());
    env.push(("AWS_SESSION_TOKEN", "hunter2/+=".into()));
    // The larger window fails at a part, and then fails to abort its upload.
    for count in [10, 8000] {
        let state = tempdir().unwrap();
        Sink::collect(&env, state.path(), &clicks(0..count));
        let sink = Sink::start(&env, state.path(), "1");
        sink.wait_for_log("will be retried");
        let log = sink.kill().stderr;
        assert!(log.contains("answered 400 (ExpiredToken)"), "{log}");
        assert!(
            !log.contains("hunter2") && !log.contains("68 75 6e"),
            "{log}"
        );
    }
}
