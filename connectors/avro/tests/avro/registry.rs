//! The wire format, and what the stage makes of the registry's answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::http::StatusCode;
use serde_json::{Value, json};
use udsink::ResponseType::{Failure, FallBack, Success};
use udsink::sinks::Http;
use udsink::stages::Avro;
use udsink::{Retry, testing};
use udsink_testkit::Mock;
use udsink_testkit::registry::{Registry, framed, long};

use crate::support::{Pipeline, Stored, assert_refused, record, why_diverted};

fn numbers() -> Registry {
    Registry::default().with_schema(1, json!("long"))
}

fn number(number: i64) -> Vec<u8> {
    framed(1, &[&long(number)])
}

/// A reply with references to version 1 of each of these subjects.
fn referring(schema: Value, subjects: &[&str]) -> Value {
    let reference = |subject| json!({"name": subject, "subject": subject, "version": 1});
    json!({"schema": schema.to_string(), "references": Vec::from_iter(subjects.iter().map(reference))})
}

#[tokio::test]
async fn streams_and_batches_share_one_fetch() {
    let pipeline = Pipeline::new(numbers().start());
    tokio::join!(
        pipeline.send([number(1), number(2)]),
        pipeline.send([number(3)])
    );
    pipeline.send([number(4)]).await;
    assert_eq!(pipeline.stored.take().len(), 4);
    assert_eq!(pipeline.asked(), ["/schemas/ids/1"]);
}

#[tokio::test]
async fn references_are_fetched_once_each_even_in_a_circle() {
    let order = record(
        "shop.Order",
        &[("by", json!("Customer")), ("total", json!("Money"))],
    );
    let order = referring(order, &["customer", "a/money"]);
    let customer = record(
        "shop.Customer",
        &[("owes", json!("Money")), ("last", json!(["null", "Order"]))],
    );
    let money = record("shop.Money", &[("cents", json!("long"))]);
    let registry = Registry::default()
        .with("/schemas/ids/1", order.clone())
        .with("/subjects/order/versions/1", order)
        .with(
            "/subjects/customer/versions/1",
            referring(customer, &["a/money", "order"]),
        )
        .with("/subjects/a%2Fmoney/versions/1", referring(money, &[]))
        .with(
            "/schemas/ids/2",
            referring(json!("shop.Money"), &["customer"]),
        );
    let pipeline = Pipeline::new(registry.start());

    let json = pipeline.decode(&[&long(5), &long(0), &long(7)]).await;
    assert_eq!(
        json.unwrap(),
        r#"{"by":{"owes":{"cents":5},"last":null},"total":{"cents":7}}"#
    );
    let mut asked = pipeline.asked();
    asked.sort();
    let subject = |name| format!("/subjects/{name}/versions/1?deleted=true");
    assert_eq!(asked[1..], ["a%2Fmoney", "customer", "order"].map(subject));

    // A schema may be only the name of a type that it refers to.
    pipeline.send([framed(2, &[&long(9)])]).await;
    assert_eq!(pipeline.stored.take(), [r#"{"cents":9}"#]);
}

#[tokio::test]
async fn references_without_end_are_refused() {
    let registry = Mock::start(async |request| {
        referring(json!("int"), &[&format!("subject-{}", request.index)]).to_string()
    });
    let result = Pipeline::new(registry).decode(&[&long(1)]).await;
    assert_refused(result, "invalid_schema", "1,000 schemas");
}

#[tokio::test]
async fn json_passes_and_protobuf_is_refused_by_name() {
    let registry = Registry::default()
        .with(
            "/schemas/ids/1",
            json!({"schemaType": "JSON", "schema": "{}"}),
        )
        .with(
            "/schemas/ids/2",
            json!({"schemaType": "PROTOBUF", "schema": "message A {}"}),
        );
    let pipeline = Pipeline::new(registry.start());
    let json = r#"{"n": 123456789012345678901234567890}"#;
    assert_eq!(pipeline.decode(&[json.as_bytes()]).await.unwrap(), json);
    assert_refused(pipeline.decode(&[]).await, "invalid_json", "EOF");

    let outcomes = pipeline
        .send([framed(2, &[&[0]]), framed(2, &[&[0]])])
        .await;
    assert!(why_diverted(&outcomes[1]).starts_with("unsupported_schema: schema 2 is Protobuf"));
    assert_eq!(pipeline.asked().len(), 2);
}

#[tokio::test]
async fn a_value_with_no_id_needs_no_registry() {
    let pipeline = Pipeline::new(numbers().start());
    let values: [&[u8]; 4] = [b"", br#"{"id": 1}"#, b"\0\0\0", b"\0\xFF\0\0\0\x02"];
    let outcomes = pipeline.send(values.map(Vec::from)).await;
    assert_eq!(outcomes.types(), [Success, FallBack, FallBack, FallBack]);
    assert!(why_diverted(&outcomes[1]).contains("plain JSON"));
    assert!(why_diverted(&outcomes[3]).starts_with("not_wire_format"));
    assert_eq!(pipeline.stored.take(), [""]);
    assert!(pipeline.asked().is_empty());
}

#[tokio::test]
async fn an_unknown_schema_is_asked_for_again_before_it_is_poison() {
    let registry = numbers().with("/schemas/ids/3", referring(json!("A"), &["gone"]));
    let pipeline = Pipeline::new(registry.start());
    let outcomes = pipeline
        .send([framed(2, &[]), number(1), framed(3, &[])])
        .await;
    assert_eq!(
        why_diverted(&outcomes[0]),
        "unknown_schema: the registry has no schema 2"
    );
    assert!(why_diverted(&outcomes[2]).contains("no version 1 of gone, which schema 3 refers to"));
    assert_eq!(pipeline.stored.take(), ["1"]);
}

#[tokio::test]
async fn a_schema_that_a_replica_gets_late_diverts_nothing() {
    let registry = Mock::start(async |request| match request.index {
        0 | 1 => Registry::default().answer(&request),
        _ => numbers().answer(&request),
    });
    let pipeline = Pipeline::new(registry);
    assert_eq!(pipeline.send([number(1)]).await.types(), [Success]);
}

#[tokio::test]
async fn a_registry_that_fails_holds_the_stream() {
    let faults = [
        (500, "", "500"),
        (503, "", "503"),
        (429, "", "429"),
        (401, r#"{"error_code": 401}"#, "401"),
        (403, r#"{"error_code": 40301}"#, "403"),
        (422, "", "422"),
        (
            404,
            "404 page not found",
            "no schema registry is at this URL",
        ),
        (
            404,
            r#"{"error_code": 404}"#,
            "no schema registry is at this URL",
        ),
        (200, "{}", "check the registry's URL"),
    ];
    for (status, body, cause) in faults {
        let is_up = Arc::new(AtomicBool::new(false));
        let seen_up = is_up.clone();
        let registry = Mock::start(async move |request| {
            if seen_up.load(Ordering::SeqCst) {
                return numbers().answer(&request);
            }
            (StatusCode::from_u16(status).unwrap(), body.to_owned())
        });
        let stored = Stored::default();
        let stage = Avro::new(registry.url("")).unwrap().stage();
        let retry = Retry::default().backoff(Duration::from_millis(1), Duration::from_millis(5));
        let sink = stage
            .retry(retry.hold_limit(Duration::from_millis(300)))
            .then(stored.sink());
        // The tombstone needs no schema, but must not pass the message before it.
        let batch = [number(1), Vec::new(), number(2)].map(testing::request);

        let outcomes = testing::send(&sink, batch.clone()).await;
        assert_eq!(outcomes.types(), [Failure; 3], "{status} {body}");
        assert!(outcomes[0].error().unwrap().contains(cause), "{outcomes:?}");

        is_up.store(true, Ordering::SeqCst);
        testing::Engine::new(sink).retries(1000).run(batch).await;
        assert_eq!(stored.take(), ["1", "", "2"]);
    }
}

#[tokio::test]
async fn credentials_come_from_the_url_or_an_http() {
    let registry = numbers().start();
    let url = format!("http://key:s%2Fcret@{}", registry.address);
    let with_token = Http::new(registry.url("")).bearer_auth("token");
    for avro in [
        Avro::new(url).unwrap(),
        Avro::from_http(with_token).unwrap(),
    ] {
        assert!(!format!("{avro:?}").contains("cret"));
        let sink = avro.then(Stored::default().sink());
        assert_eq!(
            testing::send(&sink, [testing::request(number(1))])
                .await
                .types(),
            [Success]
        );
    }
    let requests = registry.received();
    assert_eq!(
        requests[0].header("authorization"),
        Some("Basic a2V5OnMvY3JldA==")
    );
    assert_eq!(requests[1].header("authorization"), Some("Bearer token"));
}

#[tokio::test]
async fn a_variable_that_is_not_set_leaves_the_stage_out() {
    let stored = Stored::default();
    let sink = Avro::if_set("NO_SUCH_REGISTRY_URL", stored.sink()).unwrap();
    testing::send(&sink, ["{}"]).await;
    assert_eq!(stored.take(), ["{}"]);

    let error = Avro::from_env("NO_SUCH_REGISTRY_URL").unwrap_err();
    assert!(
        error.to_string().contains("set NO_SUCH_REGISTRY_URL"),
        "{error}"
    );
    // This one is set, but not to a URL.
    assert!(Avro::if_set("PATH", stored.sink()).is_err());
}
