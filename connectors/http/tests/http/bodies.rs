use std::io::Read;

use udsink::ResponseType::{FallBack, Success};
use udsink::sinks::{Http, Method};
use udsink::testing::{request, send};
use udsink::{Datum, convert};
use udsink_testkit::Mock;

use crate::support::{accepting, singly, status};

const VALUES: [&str; 4] = [
    "{\r\n  \"b\": 1.10,\n  \"a\": \"x\\ny\"\n}\n",
    "{\"cut\": ",
    "123456789012345678901234567890",
    "",
];

#[tokio::test]
async fn a_message_goes_alone_with_its_identity_and_its_trace() {
    let server = accepting();
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let message = request(*b"\xff\0").system_metadata("tracing", "traceparent", parent);
    let key = Datum::from(message.clone()).identity().to_string();
    let sink = singly(Http::new(server.url("/in?a=b#c")));
    assert_eq!(send(&sink, [message]).await.types(), [Success]);

    let [post] = &server.received()[..] else {
        panic!("not one request")
    };
    assert_eq!(
        (&post.method, post.uri.to_string()),
        (&Method::POST, "/in?a=b".into())
    );
    assert_eq!(post.body, b"\xff\0"[..]);
    assert_eq!(post.header("idempotency-key"), Some(&*key));
    assert_eq!(post.header("traceparent"), Some(parent));
    assert_eq!(post.header("content-type"), Some("application/json"));
    assert_eq!(post.header("content-encoding"), None);
}

#[tokio::test]
async fn json_keeps_its_order_and_digits_and_what_is_not_json_is_poison() {
    let server = accepting();
    let http = || Http::new(server.url("/"));
    for sink in [http().json_lines().unwrap(), http().json_array().unwrap()] {
        assert_eq!(
            send(&sink, VALUES).await.types(),
            [Success, FallBack, Success, FallBack]
        );
    }
    let [lines, array] = &server.received()[..] else {
        panic!("not two requests")
    };
    assert_eq!(
        lines.text(),
        format!("{{  \"b\": 1.10,  \"a\": \"x\\ny\"}}\n{}\n", VALUES[2])
    );
    assert_eq!(lines.header("content-type"), Some("application/x-ndjson"));
    assert_eq!(
        array.text(),
        format!("[{},{}]", VALUES[0].trim(), VALUES[2])
    );
    assert_eq!(array.header("content-type"), Some("application/json"));
}

#[tokio::test]
async fn a_closure_builds_a_body_that_is_compressed() {
    let server = accepting();
    let sink = Http::new(server.url("/"))
        .method(Method::PUT)
        .header("Content-Type", "text/plain")
        .gzip()
        .batch(convert::utf8, |words| {
            Ok(words.values().cloned().collect::<String>())
        });
    assert_eq!(send(&sink.unwrap(), ["a", "b"]).await.types(), [Success; 2]);

    let put = &server.received()[0];
    let mut body = String::new();
    flate2::read::GzDecoder::new(&put.body[..])
        .read_to_string(&mut body)
        .unwrap();
    assert_eq!((&put.method, &*body), (&Method::PUT, "ab"));
    assert_eq!(put.header("content-encoding"), Some("gzip"));
    assert_eq!(
        Vec::from_iter(put.headers.get_all("content-type")),
        ["text/plain"]
    );
}

#[tokio::test]
async fn an_identity_survives_a_new_id_and_any_bytes_fit_in_the_header() {
    let server = accepting();
    let by_value = |datum: &Datum| Some(datum.value().to_vec());
    let sink = singly(Http::new(server.url("/")).identity(by_value));
    let long = "x".repeat(256);
    for value in ["order-7", "a\r\nX-Admin: 1", "zoë", &long, ""] {
        for id in ["first", "second"] {
            assert_eq!(
                send(&sink, [request(value).id(id)]).await.types(),
                [Success]
            );
        }
    }
    let received = server.received();
    let keys = Vec::from_iter(
        received
            .iter()
            .map(|post| post.header("idempotency-key").unwrap()),
    );
    assert_eq!(keys[..2], ["order-7"; 2]);
    assert!(keys[2..].iter().all(|key| key.len() == 64));
    assert!(keys[..8].chunks(2).all(|pair| pair[0] == pair[1]));
    assert!(keys[2] != keys[4] && keys[8] != keys[9]);
}

#[tokio::test]
async fn a_chunk_keeps_its_key_on_a_retry_and_its_halves_get_their_own() {
    let server = Mock::start(async |post| match (post.index, post.text().contains('2')) {
        (0, _) => status(500),
        (_, true) => status(413),
        _ => status(200),
    });
    let sink = Http::new(server.url("/")).json_array().unwrap();
    // Messages with the same key stay in order. Otherwise the halves would race each other.
    let messages = ["1", "2"].map(|value| request(value).keys(["same"]));
    assert_eq!(send(&sink, messages).await.types(), [Success, FallBack]);
    assert_eq!(server.bodies(), ["[1,2]", "[1,2]", "[1]", "[2]"]);
    let received = server.received();
    let key = |index: usize| received[index].header("idempotency-key");
    assert!(key(0) == key(1) && key(1) != key(2) && key(1) != key(3) && key(2) != key(3));
}

/// The messages of one Pulsar batch share their id and their event time.
#[tokio::test]
async fn messages_that_differ_only_in_a_header_get_different_keys() {
    let server = accepting();
    let sink = singly(Http::new(server.url("/")));
    let message = request("{}").id("same");
    for line in ["1", "2", "1"] {
        send(&sink, [message.clone().header("line", line)]).await;
    }
    let received = server.received();
    let key = |index: usize| received[index].header("idempotency-key").unwrap();
    assert!(key(0) != key(1) && key(0) == key(2));
}

#[tokio::test]
async fn the_key_can_be_left_out() {
    let server = accepting();
    let sink = singly(Http::new(server.url("/")).no_idempotency_key());
    assert_eq!(send(&sink, ["{}"]).await.types(), [Success]);
    assert_eq!(server.received()[0].header("idempotency-key"), None);
}

#[test]
fn a_mistake_names_its_cause_and_no_secret() {
    let error = |http: Http| format!("{:?}", http.json_lines().unwrap_err());
    let good = || Http::new("http://localhost/");
    for (error, cause) in [
        (
            error(Http::new("example.com/s3cret")),
            "starts with http:// or https://",
        ),
        (
            error(Http::new("localhost:80/s3cret")),
            "starts with http:// or https://",
        ),
        (
            error(Http::from_env("UDSINK_NO_SUCH_URL")),
            "set UDSINK_NO_SUCH_URL to",
        ),
        (
            error(Http::new("http://{tenant}.localhost/s3cret")),
            "its host has a placeholder",
        ),
        (
            error(Http::new("http://localhost/s3cret/{tenant}")),
            "placeholder {tenant}",
        ),
        (
            error(Http::new("http://localhost/s3cret?t={tenant}")),
            "placeholder {tenant}",
        ),
        (error(good().header("Key: s3cret", "")), "its name"),
        (
            error(good().bearer_auth("s3cret\nmore").gzip()),
            "authorization: its value has a line break",
        ),
    ] {
        assert!(
            error.contains(cause) && !error.contains("s3cret"),
            "{error}"
        );
    }
}
