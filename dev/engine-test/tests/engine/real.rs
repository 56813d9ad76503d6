//! udsink under Numaflow's own engine.

use std::{fs, process::Command};

use serde_json::{Value, json};
use udsink::testing::OnFailure;
use udsink_engine_test::journal;
use udsink_proto::Role::{self, Fallback, Primary};
use udsink_testkit::{binary, wait_for};

use crate::dead_letters::{FAILING, POISON, check_reasons_and_replay};
use crate::namespace::isolated;
use crate::pod::Pod;
use crate::table::{NAMES, RETRIES, outline, rows};

fn strategy(on_failure: &str) -> Value {
    json!({"backoff": {"interval": "10ms", "steps": RETRIES}, "onFailure": on_failure})
}

fn outlines(pod: &Pod) -> Vec<String> {
    journal(pod.dir()).iter().map(outline).collect()
}

fn wait_for_batches(pod: &Pod, count: usize) {
    wait_for("a batch", || (outlines(pod).len() >= count).then_some(()));
}

#[test]
#[ignore = "needs Numaflow's engine: see this crate's README"]
fn the_three_roles_and_their_retries_follow_the_table() {
    isolated(|| {
        // Under `onFailure: retry` the engine stops only after 65,535 retries.
        let mut rows = rows();
        rows.retain(|row| row.on_failure != OnFailure::Stop);
        for row in rows {
            let pod = Pod::new();
            let _sinks: Vec<_> = Role::ALL.iter().map(|&role| pod.scripted(role)).collect();
            let messages: Vec<_> = NAMES.into_iter().zip(row.scripts.to_vec()).collect();
            let mut engine = pod.engine(Role::ALL, messages.len(), strategy(row.on_failure_name()));
            for reply in pod.post_batch(&messages) {
                assert_eq!(reply.is_acknowledged(), !row.stops, "{:?}", row.scripts);
            }
            if row.stops {
                assert!(!engine.exit_status().success());
            }
            row.check(pod.dir());
        }
    });
}

#[test]
#[ignore = "needs Numaflow's engine: see this crate's README"]
fn a_dead_letter_has_its_reason_and_replays_as_it_was() {
    isolated(|| {
        let pod = Pod::new();
        let out = pod.dir().join("dead");
        let mut dead_letters = Command::new(binary("example-dead-letters"));
        let _sinks = [
            pod.scripted(Primary),
            pod.sink(Fallback, dead_letters.env("OUT_DIR", &out)),
        ];
        let _engine = pod.engine(&[Fallback], 1, strategy("fallback"));
        assert!(pod.post("a", POISON).is_acknowledged());
        assert!(pod.post("b", FAILING).is_acknowledged());
        check_reasons_and_replay(pod.dir());
    });
}

#[test]
#[ignore = "needs Numaflow's engine: see this crate's README"]
fn a_killed_sink_gets_its_batch_again_once_it_is_back() {
    isolated(|| {
        let pod = Pod::new();
        let sink = pod.scripted(Primary);
        let _engine = pod.engine(&[], 1, strategy("retry"));
        let reply = pod.post("a", b"hold");
        wait_for_batches(&pod, 1);
        drop(sink);

        // It starts over the files that the killed one left.
        let _sink = pod.scripted(Primary);
        fs::write(pod.dir().join("go"), "").unwrap();
        assert!(reply.is_acknowledged());
        assert!(pod.post("b", b"ok").is_acknowledged());
        assert_eq!(
            outlines(&pod),
            ["primary a/0", "primary a/0", "primary b/0"]
        );
    });
}

#[test]
#[ignore = "needs Numaflow's engine: see this crate's README"]
fn a_reason_outlives_the_fallback_sink() {
    isolated(|| {
        let pod = Pod::new();
        let _primary = pod.scripted(Primary);
        let fallback = pod.scripted(Fallback);
        let _engine = pod.engine(&[Fallback], 1, strategy("retry"));
        let reply = pod.post("a", b"poison bad|hold");
        wait_for_batches(&pod, 2);
        drop(fallback);

        let _fallback = pod.scripted(Fallback);
        fs::write(pod.dir().join("go"), "").unwrap();
        assert!(reply.is_acknowledged());
        assert_eq!(
            outlines(&pod),
            ["primary a/0", "fallback a/0:bad", "fallback a/0:bad"]
        );
    });
}

#[test]
#[ignore = "needs Numaflow's engine: see this crate's README"]
fn a_stop_finishes_the_batch_and_both_exit_cleanly() {
    isolated(|| {
        // A native sidecar gets SIGTERM after the engine has exited, and any other with it.
        for is_native_sidecar in [true, false] {
            let pod = Pod::new();
            let mut sink = pod.scripted(Primary);
            let mut engine = pod.engine(&[], 1, strategy("retry"));
            let reply = pod.post("a", b"hold");
            wait_for_batches(&pod, 1);
            engine.terminate();
            if !is_native_sidecar {
                sink.terminate();
            }
            fs::write(pod.dir().join("go"), "").unwrap();
            assert!(reply.is_acknowledged());
            assert!(engine.exit_status().success());
            if is_native_sidecar {
                sink.terminate();
            }
            assert!(sink.exit_status().success());
            assert_eq!(outlines(&pod), ["primary a/0"]);
        }
    });
}
