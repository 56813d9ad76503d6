//! What each of the proxy's faults looks like to the sink, and to the destination.

use crate::scratch::{Run, Scratch};

/// Injects one fault into a sound sink, and gives what came of the requests that failed.
fn inject(kind: &str) -> (Run, String) {
    let scratch = Scratch::new();
    let flags = format!("--messages 20 --faults 1 --only {kind} --outage 2s");
    let run = scratch.verify_http("http", &flags, 0);
    assert_eq!(run.each("faults", "/hit"), [true]);
    let posts = scratch.read("posts");
    let failed = posts.lines().filter(|line| !line.contains("200 ok"));
    (run, failed.collect())
}

#[test]
fn a_refusal_is_a_real_one() {
    let (run, failed) = inject("refuse");
    assert!(failed.contains("ConnectionRefused"), "{failed}");
    assert_eq!(run.count("repeated"), 0);
}

#[test]
fn a_destination_that_is_down_at_the_start_refuses_the_new_process() {
    let (run, failed) = inject("down-at-start");
    assert!(failed.contains("ConnectionRefused"), "{failed}");
    assert_eq!(run.each("faults", "/exit"), [137]);
}

#[test]
fn a_request_that_was_cut_has_not_arrived() {
    let (run, failed) = inject("cut-request");
    assert!(
        failed.starts_with("Err") && !failed.contains("Refused"),
        "{failed}"
    );
    assert_eq!(run.count("repeated"), 0);
}

#[test]
fn a_request_whose_reply_was_cut_has_arrived() {
    let (run, failed) = inject("cut-reply");
    assert!(failed.starts_with("Err"), "{failed}");
    assert!(run.count("repeated") > 0);
}

#[test]
fn a_stall_only_delays() {
    let (run, failed) = inject("stall");
    assert_eq!((failed.as_str(), run.count("redelivered")), ("", 0));
    assert!(run.report["seconds"].as_f64().unwrap() >= 2.0);
}

#[test]
fn a_request_that_the_sink_gave_up_in_a_stall_has_not_arrived() {
    let flags = "--messages 4 --faults 1 --only stall --outage 4s --settle 1s";
    let run = Scratch::new().verify_http("hopes", flags, 1);
    assert_eq!(run.count("lost"), 1);
    run.says("takes a time-out for success");
}

#[test]
fn a_silence_comes_once_and_spares_new_connections() {
    let flags = "--messages 40 --faults 5 --only silence,cut-socket --env TIME_OUT_MS=500";
    let scratch = Scratch::new();
    scratch
        .verify_http("http", flags, 0)
        .says("5 faults: 4 cut-socket, 1 silence");
    assert!(scratch.read("posts").contains("WouldBlock"));
}

#[test]
fn a_sink_that_writes_after_it_has_answered_needs_a_time_out_too() {
    let flags = "--messages 4 --faults 1 --only silence --outage 1m";
    let with = format!("{flags} --settle 1m --env TIME_OUT_MS=500");
    Scratch::new().verify_http("writes-behind", &with, 0);
    let run = Scratch::new().verify_http("writes-behind", &format!("{flags} --timeout 5s"), 1);
    run.says("it seems to have no time-out");
}

#[test]
fn a_status_comes_from_the_proxy_itself() {
    for status in [429, 500, 503] {
        let (run, failed) = inject(&format!("http-{status}"));
        assert!(
            failed.starts_with(&format!("Ok(\"http/1.1 {status} ")),
            "{failed}"
        );
        assert_eq!(failed.contains("retry-after: 1"), status == 429);
        assert_eq!(run.count("repeated"), 0);
    }
}

#[test]
fn a_tcp_proxy_never_answers() {
    let scratch = Scratch::new();
    let proxy = format!("--proxy localhost:{}", scratch.destination().port());
    let flags = format!("{proxy} --env DESTINATION={{{{proxy}}}} --messages 100 --outage 50ms");
    let run = scratch.verify("any-status", &(flags + " --skip silence"), 0);
    run.says("refuse").says("stall");
    assert!(!run.out.contains("http-"));
}

#[test]
fn a_sink_that_goes_round_the_proxy_proves_nothing() {
    let flags = "--messages 20 --faults 1 --only stall --outage 10ms";
    let run = Scratch::new().verify_http("plain", flags, 1);
    run.says("no traffic met any of the proxy's faults");
    assert_eq!(run.report["verdict"], "unproved");
}

#[test]
#[ignore = "waits for the SDK's time-out of 60 s"]
fn a_sink_on_the_defaults_of_the_sdk_passes_on_the_defaults_of_verify() {
    let run = Scratch::new().verify_http("on-the-defaults", "", 0);
    run.says("1 silence")
        .says("note: waiting up to 1m 30s for the sink to time out on a silent connection");
}

#[test]
#[ignore = "waits for longer than the SDK holds a batch"]
fn the_same_sink_fails_with_its_time_out_turned_off() {
    let run = Scratch::new().verify_http("no-timeout", "--only silence --timeout 15s", 1);
    run.says("it seems to have no time-out");
}
