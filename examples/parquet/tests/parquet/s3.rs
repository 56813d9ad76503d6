use tempfile::tempdir;

use crate::gate::Gate;
use crate::read::{assert_clicks, files};
use crate::server::{Server, destination};
use crate::sink::{BINARY, Sink, clicks, isolate};

#[test]
#[ignore = "needs SeaweedFS"]
fn every_row_is_there_once_after_the_server_and_the_sink_die_in_an_upload() {
    const MID_UPLOAD: i64 = 20 << 20;
    let mut server = Server::new();
    let state = tempdir().unwrap();
    let gate = Gate::before(server.port());
    let env = destination(gate.port);
    Sink::collect(&env, state.path(), &clicks(0..10_000));

    gate.allow(MID_UPLOAD);
    let mut sink = Sink::start(&env, state.path(), "1");
    gate.wait_until_shut();
    assert_eq!(files(&server.download()), [""; 0]);
    server.stop();
    gate.allow(MID_UPLOAD);
    sink.wait_for_log("will be retried");
    server.start();

    gate.wait_until_shut();
    sink.kill();
    gate.allow(i64::MAX);
    assert_eq!(files(&server.download()), [""; 0]);

    Sink::deliver(&env, state.path());
    assert_clicks(&server.download(), 10_000);

    // A small window takes one request, and adds an object.
    sink = Sink::start(&env, state.path(), "1");
    sink.send(&clicks(10_000..10_001));
    sink.wait_for_log("written");
    assert_eq!(sink.finish().statuses(), ["success"]);
    assert_clicks(&server.download(), 10_001);
}

#[test]
#[ignore = "needs SeaweedFS"]
fn a_bucket_with_object_lock_takes_small_and_large_windows() {
    let server = Server::new();
    let state = tempdir().unwrap();
    server.lock_objects();
    let env = destination(server.port());
    for numbers in [0..10, 10..5000] {
        Sink::collect(&env, state.path(), &clicks(numbers));
        Sink::deliver(&env, state.path());
    }
    assert_clicks(&server.download(), 5000);
}

#[test]
#[ignore = "needs SeaweedFS"]
fn a_window_outlasts_a_wrong_key() {
    let server = Server::new();
    let state = tempdir().unwrap();
    let env = destination(server.port());
    Sink::collect(&env, state.path(), &clicks(0..10));
    let wrong = [&env[..], &[("AWS_SECRET_ACCESS_KEY", "hunter2".into())]].concat();
    let sink = Sink::start(&wrong, state.path(), "1");
    sink.wait_for_log("SignatureDoesNotMatch");
    assert!(!sink.kill().stderr.contains("hunter2"));
    Sink::deliver(&env, state.path());
    assert_clicks(&server.download(), 10);
}

#[test]
#[ignore = "needs SeaweedFS"]
fn it_passes_verify_with_every_row_once() {
    let server = Server::new();
    let dir = tempdir().unwrap();
    let click = r#"{"user":"{{mark}}","url":"/","clicked_at":"2025-03-01T09:30:00Z"}"#;
    std::fs::write(dir.path().join("click"), click).unwrap();
    let users = r#"duckdb -csv -c "SELECT user FROM 'date=*/*.parquet'""#;
    let read = format!("{}; ! ls date=* || {users}", server.download_script());
    let output = isolate(&mut udsink_testkit::udsink())
        .args(["verify", "--input", "click", "--read", &read, "--seed", "1"])
        .args(["--exactly-once", "--settle", "120s"])
        .args(["--proxy", &format!("http://127.0.0.1:{}", server.port())])
        .args(["--env", "AWS_ENDPOINT_URL=http://{{proxy}}", "--", BINARY])
        .envs(destination(server.port()))
        .envs([("STATE_DIR", "state"), ("WINDOW_SECONDS", "1")])
        .current_dir(&dir)
        .output()
        .unwrap();
    let [report, log] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{report}{log}");
    println!("{report}");
}
