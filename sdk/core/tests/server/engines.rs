//! Engines and sources that do not support what the sink gives them.

use udsink::{Role, Server};
use udsink_proto::sink::v1::Status::{Failure, Nack, Success};
use udsink_proto::sink::v1::{sink_request::Request, sink_response};

use crate::child::Child;
use crate::support::*;

const ALLOW: (&str, &str) = ("UDSINK_ALLOW_NACK", "true");

fn from_an_old_engine() -> Request {
    Request {
        metadata: None,
        ..request("old", "")
    }
}

/// The results of nacking a plain message, one from Kafka, and one from an old engine.
async fn nack(env: &[(&str, &str)]) -> Vec<sink_response::Result> {
    let env = [&[("SINKER", "nacking")], env].concat();
    let (_child, mut stream) = Child::start(Role::Primary, &env).await;
    let from_kafka = Request {
        headers: [("X-NF-Kafka-TopicName".into(), "orders".into())].into(),
        ..request("kafka", "")
    };
    let batch = vec![request("plain", ""), from_kafka, from_an_old_engine()];
    stream.exchange(batch).await.unwrap()
}

#[tokio::test]
async fn a_nack_is_a_failure_unless_the_operator_allows_it() {
    for env in [&[][..], &[(ALLOW.0, "false")], &[(ALLOW.0, "")]] {
        let results = nack(env).await;
        assert_eq!(statuses(&results), [Failure; 3]);
        let text = &results[0].err_msg;
        assert!(text.contains("UDSINK_ALLOW_NACK=true") && text.contains("safe on"));
    }
}

#[tokio::test]
async fn an_allowed_nack_goes_out_with_its_options_but_not_to_an_old_engine() {
    let results = nack(&[ALLOW, ("NUMAFLOW_PIPELINE_NAME", "shop")]).await;
    assert_eq!(statuses(&results), [Nack, Nack, Failure]);
    let nack = results[0].nack_options.clone().unwrap();
    let options = (nack.delay(), nack.max_deliveries(), nack.reason());
    assert_eq!(options, (7, 8, "busy"));
    assert_eq!(nack.nack_map["queue"], "slow");
    assert!(results[2].err_msg.contains("older than 1.8.2"));
}

#[tokio::test]
async fn a_mono_vertex_never_gets_a_nack_for_a_message_from_kafka() {
    let results = nack(&[ALLOW, ("NUMAFLOW_MONO_VERTEX_NAME", "orders")]).await;
    assert_eq!(statuses(&results), [Nack, Failure, Failure]);
    assert!(results[1].err_msg.contains("from Kafka"));
}

#[tokio::test]
async fn an_engine_that_is_known_to_be_too_old_is_refused() {
    for (minimum, status) in [
        ("1.4.0", Success),
        ("1.8.0", Success),
        ("1.8.1", Failure),
        ("v1.10.0", Failure),
    ] {
        let server = Server::new(bare(acknowledge)).with_minimum_numaflow_version(minimum);
        let served = start(server).await;
        let mut stream = served.stream().await;
        let results = stream.exchange(vec![from_an_old_engine()]).await.unwrap();
        assert_eq!(statuses(&results), [status], "{minimum}");
        assert_eq!(results[0].err_msg.contains(minimum), status == Failure);
        assert_serves(&mut stream).await;
    }
}
