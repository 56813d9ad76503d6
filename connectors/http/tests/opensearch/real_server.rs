//! Against one real node. The sinks have their default settings.

use std::io::Write;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use serde_json::{Value, json};
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::{Outcomes, Sinker, testing};
use udsink_testkit::{SearchNode, wait_for};

use crate::support::{send, sink};

#[test]
#[ignore = "needs OpenSearch: run `.ci/run servers/opensearch`"]
fn on_a_real_server() {
    let mut node = SearchNode::start(SearchNode::QUICK);
    let scenarios: &[fn(&SearchNode)] = &[
        repeats_and_stale_versions_count_as_stored,
        bad_documents_are_diverted,
        a_data_stream_takes_creates,
        a_pipeline_diverts_only_what_it_fails,
        a_pipeline_that_cannot_parse_one_document_diverts_only_that,
        a_wrong_url_holds_the_stream,
        a_missing_routing_value_holds_the_stream,
        a_missing_pipeline_holds_the_stream,
        |node| a_blocked_index_is_an_outage(node, "closed"),
        |node| a_blocked_index_is_an_outage(node, "read_only"),
        |node| a_blocked_index_is_an_outage(node, "read_only_allow_delete"),
    ];
    // Most of them wait 10 s for the sink to hand a batch back, so they run side by side.
    thread::scope(|scope| {
        for scenario in scenarios {
            let node = &node;
            scope.spawn(move || scenario(node));
        }
    });
    a_shard_limit_holds_the_stream(&node);
    let tiny_queue = [
        "-Ethread_pool.write.size=1",
        "-Ethread_pool.write.queue_size=1",
    ];
    a_restart_under_load_loses_nothing(&mut node, &[SearchNode::QUICK, &tiny_queue].concat());
    a_full_write_queue_loses_nothing(&node);
}

/// Sends what has failed again, as the engine does, so that a slow machine fails no test.
async fn settle(sink: &(impl Sinker + Send + Sync), specs: Value) -> Outcomes {
    let specs = specs.as_array().unwrap().iter();
    let requests = Vec::from_iter(specs.map(|spec| testing::request(spec.to_string())));
    let mut outcomes = Vec::from_iter(testing::send(sink, requests.clone()).await);
    for _ in 0..10 {
        let failed = Vec::from_iter((0..requests.len()).filter(|&at| outcomes[at].is_failure()));
        let again = testing::send(sink, failed.iter().map(|&at| requests[at].clone())).await;
        (failed.iter().zip(again)).for_each(|(&at, outcome)| outcomes[at] = outcome);
    }
    outcomes.into()
}

fn documents(index: &str, len: usize) -> Value {
    let spec = |n| json!({"in": index, "id": format!("{n}"), "index": {"name": "Ada"}});
    (0..len).map(spec).collect()
}

#[track_caller]
fn assert_held(outcomes: &[udsink::Outcome], words: &str) {
    let errors = Vec::from_iter(outcomes.iter().filter_map(|outcome| outcome.error()));
    assert_eq!(errors.len(), outcomes.len(), "{outcomes:?}");
    assert!(
        errors.iter().any(|error| error.contains(words)),
        "{errors:?}"
    );
    assert!(
        errors.iter().all(|error| !error.contains("Ada")),
        "{errors:?}"
    );
}

#[tokio::main(flavor = "current_thread")]
async fn repeats_and_stale_versions_count_as_stored(node: &SearchNode) {
    let specs = json!([
        {"id": "stale", "version": 5, "index": {"n": 1}},
        {"id": "stale", "version": 4, "index": {"n": 2}},
        {"id": "stale", "version": 3},
        {"id": "equal", "version": 5, "index": {"n": 3}},
        {"id": "equal", "version": 5, "index": {"n": 4}},
        {"id": "twice", "create": {"n": 5}},
        {"id": "twice", "create": {"n": 6}},
        {"id": "deleted", "version": 2},
        {"id": "deleted", "version": 1, "index": {"n": 7}},
        {"id": "never"},
        {"id": "never", "in": "no-such-index"},
    ]);
    let outcomes = settle(&sink(&node.url("/repeats")), specs).await;
    assert_eq!(outcomes.types(), [Success; 11]);
    let read = |id| node.request("GET", &format!("/repeats/_source/{id}"), None)["n"].clone();
    assert_eq!(["stale", "equal", "twice"].map(read), [1, 4, 5]);
    assert_eq!(node.count("repeats"), 3);
}

#[tokio::main(flavor = "current_thread")]
async fn bad_documents_are_diverted(node: &SearchNode) {
    let fields = json!({"n": {"type": "long"}, "tag": {"type": "keyword"}});
    let mappings = json!({"mappings": {"dynamic": "strict", "properties": fields}});
    node.request("PUT", "/typed", mappings);
    let specs = json!([
        {"index": {"n": "Ada"}},
        {"index": {"unknown": 1}},
        {"index": {"tag": "x".repeat(40_000)}},
        {"index": {}, "in": "Upper Case"},
        {"index": {"n": 1}},
    ]);
    let outcomes = settle(&sink(&node.url("/typed")), specs).await;
    let kinds = Vec::from_iter(outcomes.iter().map(|it| it.reason_kind().unwrap_or("none")));
    assert_eq!(
        kinds,
        ["mapping", "mapping", "mapping", "index_name", "none"]
    );
    assert!(outcomes[0].reason().unwrap().contains("Ada"));
    assert_eq!(node.count("typed"), 1);
}

#[tokio::main(flavor = "current_thread")]
async fn a_data_stream_takes_creates(node: &SearchNode) {
    let template = json!({"index_patterns": "stream", "data_stream": {}});
    node.request("PUT", "/_index_template/stream", template);
    let (sink, event) = (sink(&node.url("/stream")), json!({"@timestamp": 1}));
    let create = json!({"id": "1", "create": event});
    let outcomes = settle(&sink, json!([create, create, {"create": {}}])).await;
    assert_eq!(outcomes.types(), [Success, Success, FallBack]);
    assert_eq!(node.count("stream"), 1);
    assert_held(
        &send(&sink, json!([{"index": event}])).await,
        "BulkAction::create",
    );
}

/// The server lists the answers for failed and dropped documents out of order.
#[tokio::main(flavor = "current_thread")]
async fn a_pipeline_diverts_only_what_it_fails(node: &SearchNode) {
    let processors = json!({"processors": [
        {"fail": {"if": "ctx.n % 10 == 0", "message": "no {{n}}!"}},
        {"drop": {"if": "ctx.n % 10 == 3"}},
        {"set": {"field": "_id", "value": "renamed-{{n}}"}},
    ]});
    node.request("PUT", "/_ingest/pipeline/picky", processors);
    let specs = (0..50).map(|n| json!({"index": {"n": n}})).collect();
    let outcomes = settle(&sink(&node.url("/piped/_bulk?pipeline=picky")), specs).await;
    for (n, outcome) in outcomes.iter().enumerate() {
        match n % 10 {
            0 => assert!(
                outcome
                    .reason()
                    .is_some_and(|it| it.contains(&format!("no {n}!"))),
                "{outcome:?}"
            ),
            _ => assert_eq!(outcome.response_type(), Success),
        }
    }
    assert_eq!(node.count("piped"), 40);
}

/// The server refuses every document of the request, each with the error of the bad one.
#[tokio::main(flavor = "current_thread")]
async fn a_pipeline_that_cannot_parse_one_document_diverts_only_that(node: &SearchNode) {
    node.request(
        "PUT",
        "/_ingest/pipeline/idle",
        json!({"processors": [{"set": {"field": "seen", "value": 1}}]}),
    );
    node.request("PUT", "/unparsed", json!({}));
    let mut specs = [r#"{"index": {"n": 1}}"#; 250];
    specs[100] = r#"{"index": {"n": 1, "n": 2}}"#;
    let engine = testing::Engine::new(sink(&node.url("/unparsed?pipeline=idle")));
    let deliveries = engine.run(specs).await;
    assert_eq!(deliveries[100].fate, testing::Fate::Fallback);
    assert_eq!(node.count("unparsed"), 249);
}

#[tokio::main(flavor = "current_thread")]
async fn a_wrong_url_holds_the_stream(node: &SearchNode) {
    let cases = [
        ("", "name an index"),
        ("/Upper", "correct the index's name"),
        ("/a/b/_bulk", "check the URL's path"),
        ("/a?pipelin=p", "unknown parameter"),
        ("/a?require_alias=true", "create the index"),
    ];
    let specs = &json!(vec![json!({"index": {"name": "Ada"}}); 20]);
    let check = async |(path, words)| {
        assert_held(&send(&sink(&node.url(path)), specs.clone()).await, words);
    };
    futures_util::future::join_all(cases.map(check)).await;
}

#[tokio::main(flavor = "current_thread")]
async fn a_missing_routing_value_holds_the_stream(node: &SearchNode) {
    node.request(
        "PUT",
        "/routed",
        json!({"mappings": {"_routing": {"required": true}}}),
    );
    let specs = json!(vec![json!({"id": "Ada", "index": {}}); 20]);
    assert_held(
        &send(&sink(&node.url("/routed")), specs).await,
        "routing value",
    );
    let specs = json!([{"index": {}}, {"index": {}, "routing": "us"}]);
    settle(&sink(&node.url("/routed?routing=eu")), specs).await;
    assert_eq!(node.count("routed"), 2);
}

/// Deletes pass no pipeline, and their success must not make the documents look bad.
#[tokio::main(flavor = "current_thread")]
async fn a_missing_pipeline_holds_the_stream(node: &SearchNode) {
    node.request("PUT", "/unpiped", json!({}));
    let specs = json!([{"id": "1", "index": {}}, {"id": "2"}, {"id": "3", "index": {}}]);
    let outcomes = send(&sink(&node.url("/unpiped?pipeline=absent")), specs).await;
    assert_eq!(outcomes.types(), [Failure, Success, Failure]);
    assert_held(&outcomes[..1], "create the ingest pipeline");
}

#[tokio::main(flavor = "current_thread")]
async fn a_blocked_index_is_an_outage(node: &SearchNode, how: &str) {
    let (sink, other) = (sink(&node.url("")), format!("beside-{how}"));
    let block = |is_blocked: bool| match (how, is_blocked) {
        ("closed", true) => node.request("POST", "/closed/_close", None),
        ("closed", false) => node.request("POST", "/closed/_open", None),
        _ => {
            let setting = json!({format!("index.blocks.{how}"): is_blocked});
            node.request("PUT", &format!("/{how}/_settings"), setting)
        }
    };
    settle(
        &sink,
        json!([documents(how, 1)[0], documents(&other, 1)[0]]),
    )
    .await;
    block(true);

    let both = [how, &other].map(|index| documents(index, 100).as_array().unwrap().clone());
    let outcomes = send(&sink, both.concat().into()).await;
    let remedy = if how == "closed" {
        "open the index"
    } else {
        "lift the block"
    };
    assert_held(&outcomes[..100], remedy);
    assert_eq!(outcomes.types()[100..], [Success; 100]);

    block(false);
    assert_eq!(
        settle(&sink, documents(how, 100)).await.types(),
        [Success; 100]
    );
    assert_eq!([how, &other].map(|index| node.count(index)), [100; 2]);
}

#[tokio::main(flavor = "current_thread")]
async fn a_shard_limit_holds_the_stream(node: &SearchNode) {
    let limit = |shards: Option<u32>| {
        let setting = json!({"transient": {"cluster.max_shards_per_node": shards}});
        node.request("PUT", "/_cluster/settings", setting)
    };
    let sink = sink(&node.url(""));
    limit(Some(1));
    assert_held(
        &send(&sink, documents("one-more", 500)).await,
        "limit on shards",
    );
    limit(None);
    assert_eq!(
        settle(&sink, documents("one-more", 500)).await.types(),
        [Success; 500]
    );
}

/// Kills the node while `udsink run` is still reading its input, and has a pipe full to send.
fn a_restart_under_load_loses_nothing(node: &mut SearchNode, options: &[&str]) {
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
    let (has_enough, mut sent) = (AtomicBool::new(false), 0);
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
    let (status, log) = (run.wait().unwrap(), fs::read_to_string(log).unwrap());
    assert!(status.success() && log.contains("cannot reach"), "{log}");
    assert_eq!(node.count("restarted"), sent);
}

#[tokio::main(flavor = "current_thread")]
async fn a_full_write_queue_loses_nothing(node: &SearchNode) {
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
    let outcomes = settle(&sink(&node.url("")), documents("queued", 5000)).await;
    assert_eq!(outcomes.types(), [Success; 5000]);
    assert_eq!(node.count("queued"), 5000);
    assert_ne!(rejections(), before);
}
