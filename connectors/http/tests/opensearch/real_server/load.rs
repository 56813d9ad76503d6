//! A server that is overloaded, or that restarts.

use std::io::Write;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use serde_json::json;
use udsink::ResponseType::{FallBack, Success};
use udsink_testkit::{SearchNode, wait_for};

use super::support::{numbered, settle};
use crate::support::sink;

#[tokio::main(flavor = "current_thread")]
pub(super) async fn requests_shrink_to_fit_the_memory_breaker(node: &SearchNode) {
    let limit = |bytes: Option<&str>| {
        let setting = json!({"transient": {"network.breaker.inflight_requests.limit": bytes}});
        node.request("PUT", "/_cluster/settings", setting)
    };
    let document = |len| json!({"index": {"text": "x".repeat(len)}});
    let sink = sink(&node.url("/tight"));
    limit(Some("1mb"));
    let outcomes = settle(&sink, json!(vec![document(3000); 250])).await;
    assert_eq!(outcomes.types(), [Success; 250]);
    let outcomes = settle(&sink, json!([document(600_000), document(1)])).await;
    assert_eq!(outcomes.types(), [FallBack, Success]);
    limit(None);
    assert_eq!(node.count("tight"), 251);
}

/// Kills the node while `udsink run` is still reading its input, and has a pipe full to send.
pub(super) fn a_restart_under_load_loses_nothing(node: &mut SearchNode, options: &[&str]) {
    node.request("PUT", "/restarted", json!({}));
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut command = udsink_testkit::udsink();
    command.args(["run", "--retries", "1000", "--"]);
    command.arg(udsink_testkit::binary("example-bulk"));
    command
        .env("BULK_URL", node.url("/restarted/_bulk"))
        .env("NO_PROXY", "*");
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(log.reopen().unwrap());
    let mut run = command.spawn().unwrap();
    let mut input = run.stdin.take().unwrap();
    let has_enough = AtomicBool::new(false);
    let mut sent = 0;
    thread::scope(|scope| {
        scope.spawn(|| {
            while !has_enough.load(Ordering::SeqCst) {
                writeln!(input, "{{\"n\": {sent}}}").unwrap();
                sent += 1;
            }
        });
        wait_for("some documents", || {
            (node.count("restarted") > 5000).then_some(())
        });
        has_enough.store(true, Ordering::SeqCst);
        node.restart(options);
    });
    drop(input);
    let status = run.wait().unwrap();
    let log = fs::read_to_string(log).unwrap();
    assert!(status.success() && log.contains("cannot reach"), "{log}");
    assert_eq!(node.count("restarted"), sent);
}

#[tokio::main(flavor = "current_thread")]
pub(super) async fn a_full_write_queue_loses_nothing(node: &SearchNode) {
    let rejections = || {
        let pools = node.request("GET", "/_cat/thread_pool/write?format=json", None);
        pools[0]["rejected"].clone()
    };
    node.request(
        "PUT",
        "/queued",
        json!({"settings": {"number_of_shards": 3}}),
    );
    let before = rejections();
    let outcomes = settle(&sink(&node.url("")), numbered("queued", 5000)).await;
    assert_eq!(outcomes.types(), [Success; 5000]);
    assert_eq!(node.count("queued"), 5000);
    assert_ne!(rejections(), before);
}
