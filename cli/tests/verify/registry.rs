//! A sink with two destinations: one that stores, and a schema registry that it asks only once.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, sync::Arc};

use udsink::{Batch, Poison, Server, convert};

use crate::client::post_async;
use crate::destination;
use crate::scratch::{Run, Scratch, on_each_seed};

/// With `diverts`, it takes a registry that is down for bad data, as a look-up in a converter would.
pub(crate) async fn serve(diverts: bool) {
    let has_schema = Arc::new(AtomicBool::new(false));
    let store = async move |batch: Batch<convert::Bytes>| {
        if !has_schema.load(Relaxed) {
            match post_async(&env::var("REGISTRY")?, b"schema").await {
                Ok(()) => has_schema.store(true, Relaxed),
                Err(error) if diverts => return Err(Poison::new(error).into()),
                Err(error) => return Err(error.into()),
            }
        }
        let lines: Vec<_> = batch.values().map(|value| &value[..]).collect();
        post_async(&env::var("DESTINATION")?, &lines.join(&b'\n')).await?;
        Ok(())
    };
    let sink = udsink::batch(convert::bytes, store);
    Server::new(sink).start().await.unwrap();
}

#[track_caller]
fn verify(sink: &str, flags: &str, status: i32) -> Run {
    let scratch = Scratch::new();
    let store = scratch.destination();
    let registry = destination::start(&scratch.path("look-ups"));
    let flags = format!(
        "--proxy store=http://{store} --env DESTINATION={{{{proxy:store}}}} \
         --proxy registry={registry} --env REGISTRY={{{{proxy:registry}}}} \
         --messages 600 --outage 50ms {flags}"
    );
    scratch.verify(sink, &flags, status)
}

#[test]
fn a_sink_that_diverts_while_its_registry_is_down_at_its_start_is_caught() {
    on_each_seed(|seed| {
        let flags = format!("--seed {seed} --skip silence");
        let run = verify("registry:diverts", &flags, 1);
        assert_eq!(run.report["verdict"], "diverted");
        assert_eq!(run.each("losses", "/fault/proxy"), ["registry"]);
        run.says("diverted near the down-at-start of registry at message")
            .says("takes a passing error for bad data");
    });
}

#[test]
fn no_other_fault_meets_that_registry() {
    let flags = "--seed 1 --skip silence,down-at-start";
    let run = verify("registry:diverts", flags, 1);
    assert_eq!(run.report["verdict"], "unproved");
    assert_eq!((run.count("found"), run.count("diverted")), (600, 0));
}

#[test]
fn the_same_sink_passes_if_it_waits_for_its_registry() {
    on_each_seed(|seed| {
        let run = verify(
            "registry:waits",
            &format!("--seed {seed} --skip silence"),
            0,
        );
        assert_eq!(run.count("found"), 600);
        assert_eq!(run.report["notes"], serde_json::json!([]));
        // Only the proxy that speaks HTTP answers with a status.
        run.says("18 faults:").says("2 down-at-start, 1 http-429");
    });
}

#[test]
fn a_proxy_that_the_sink_never_uses_proves_nothing() {
    let run = verify("http", "--only down-at-start --faults 2", 1);
    assert_eq!(run.report["verdict"], "unproved");
    run.says("from where {{proxy:registry}} is");
}
