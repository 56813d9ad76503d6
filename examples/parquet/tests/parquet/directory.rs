use std::{fs, net::TcpListener, path::Path, process::Command};

use tempfile::tempdir;
use udsink_testkit::{Example, wait_for};

use crate::read::{assert_clicks, files, query};
use crate::sink::{BINARY, Env, NEVER, Sink, clicks, isolate};

fn destination(directory: &Path) -> Env {
    vec![("OBJECT_URL", format!("file://{}", directory.display()))]
}

#[test]
fn the_sample_reads_back_with_its_types_in_a_folder_by_date() {
    let state = tempdir().unwrap();
    let out = tempdir().unwrap();
    let env = destination(out.path());
    let today = || chrono::Utc::now().date_naive();
    let first_day = today();
    let mut sink = Sink::start(&env, state.path(), "86400");
    sink.send(include_str!("../../clicks.jsonl"));
    assert_eq!(sink.finish().statuses(), ["success"; 5]);

    let rows = "SELECT user, url, referrer, epoch_ms(clicked_at) - 1740821400000 FROM clicks";
    assert_eq!(
        query(out.path(), rows),
        "u1|/|NULL|0\n\
         u1|/shoes|/|4250\n\
         u2|/search?q=café|NULL|60000\n\
         u3|/sale|https://example.com/news|130000\n\
         u1|/cart|/shoes|225000"
    );
    let date = query(out.path(), "SELECT DISTINCT date FROM clicks");
    assert!(
        (first_day..=today()).contains(&date.parse().unwrap()),
        "{date}"
    );

    let state = state.path().to_str().unwrap();
    let env = &[(env[0].0, &*env[0].1), ("STATE_DIR", state)];
    Example {
        binary: BINARY,
        env,
    }
    .check("clicks.jsonl", &[]);
}

#[test]
fn an_event_that_does_not_fit_is_poison_and_spoils_no_window() {
    let state = tempdir().unwrap();
    let out = tempdir().unwrap();
    let env = destination(out.path());
    let bad = [
        r#""not a click""#,
        r#"{"user":"u","clicked_at":"2025-03-01T09:30:00Z"}"#,
        r#"{"user":7,"url":"/","clicked_at":"2025-03-01T09:30:00Z"}"#,
        r#"{"user":"u","url":null,"clicked_at":"2025-03-01T09:30:00Z"}"#,
        r#"{"user":"u","url":"/","clicked_at":"2025-03-01 09:30:00"}"#,
        r#"{"user":"u","url":"/","clicked_at":1740821400}"#,
    ];
    let mut sink = Sink::start(&env, state.path(), NEVER);
    sink.send(&bad.map(|value| format!("{{\"value\":{value}}}\n")).concat());
    sink.send(&clicks(0..2));
    let expected = [&["fallback"; 6][..], &["success"; 2]].concat();
    // `udsink run` reports that no fallback sink took them.
    assert_eq!(sink.finish_with(1).statuses(), expected);
    assert_clicks(out.path(), 2);
}

#[test]
fn a_window_that_is_delivered_twice_replaces_its_object() {
    let state = tempdir().unwrap();
    let out = tempdir().unwrap();
    let env = destination(out.path());
    Sink::collect(&env, state.path(), &clicks(0..10));
    // The window gets its id as it closes, and stays because its folder's name is taken.
    let folder = out.path().join("date=1970-01-01");
    fs::write(&folder, "").unwrap();
    let sink = Sink::start(&env, state.path(), "1");
    sink.wait_for_log("will be retried");
    sink.kill();
    fs::remove_file(folder).unwrap();

    let copy = tempdir().unwrap();
    for file in files(state.path()) {
        fs::copy(state.path().join(&file), copy.path().join(&file)).unwrap();
    }
    Sink::deliver(&env, state.path());
    Sink::deliver(&env, copy.path());
    assert_eq!(files(out.path()).len(), 1);
    assert_clicks(out.path(), 10);
}

#[test]
fn a_large_window_streams_through_and_a_kill_shows_no_half_of_it() {
    let state = tempdir().unwrap();
    let out = tempdir().unwrap();
    let env = destination(out.path());
    Sink::collect(&env, state.path(), &clicks(0..50_000));
    let sink = Sink::start(&env, state.path(), "1");
    wait_for("a part", || files(out.path()).pop());
    sink.kill();
    let left = files(out.path());
    let is_hidden = |file: &String| file.starts_with('_') && !file.ends_with(".parquet");
    assert!(left.iter().all(is_hidden), "{left:?}");

    let peak = Sink::deliver(&env, state.path());
    assert!(peak < 150, "{peak} MiB for a window of 190");
    assert_eq!(files(out.path()).len(), 1);
    assert_clicks(out.path(), 50_000);
}

#[test]
fn in_a_rolling_update_the_new_sink_waits_and_then_takes_over() {
    let state = tempdir().unwrap();
    let out = tempdir().unwrap();
    let env = destination(out.path());
    let mut old = Sink::start(&env, state.path(), NEVER);
    old.send(&clicks(0..3));
    old.wait_for_results(3);
    let mut new = Sink::start(&env, state.path(), NEVER);
    new.wait_for_log("waiting for another sink");
    old.finish();
    assert_clicks(out.path(), 3);
    new.send(&clicks(3..5));
    new.finish();
    assert_clicks(out.path(), 5);
}

#[test]
fn a_bad_setting_is_named() {
    let dir = tempdir().unwrap();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    for (name, value, cause) in [
        ("STATE_DIR", "", "set STATE_DIR"),
        ("OBJECT_URL", "", "set OBJECT_URL"),
        ("OBJECT_URL", "/data/clicks", "file:///DIRECTORY"),
        ("OBJECT_URL", "file://data/clicks", "file:///DIRECTORY"),
        ("OBJECT_URL", "file:///dev/null/clicks", "cannot write in"),
        ("OBJECT_URL", "gs://bucket", "s3://BUCKET/PREFIX"),
        ("OBJECT_URL", "s3:///clicks", "s3://BUCKET/PREFIX"),
        ("OBJECT_URL", "s3://key:hunter2@bucket", "set AWS_*"),
        ("OBJECT_URL", "s3://bucket/a#b", "%23"),
        (
            "AWS_ENDPOINT_URL",
            &address.to_string(),
            "must start with https://",
        ),
        ("WINDOW_SECONDS", "1h", "whole number"),
    ] {
        let output = isolate(&mut Command::new(BINARY))
            .env("STATE_DIR", dir.path())
            .envs(crate::server::destination(address.port()))
            .env(name, value)
            .output()
            .unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && !error.contains("hunter2"),
            "{error}"
        );
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
}
