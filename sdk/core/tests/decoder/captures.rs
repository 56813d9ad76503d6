use base64::prelude::*;
use prost::Message;
use serde_json::Value;
use udsink::{Datum, SinkRequest};

/// A frame with its request left as the engine wrote it.
#[derive(Message)]
struct Frame {
    #[prost(bytes = "bytes", optional, tag = "1")]
    request: Option<bytes::Bytes>,
}

fn check(mut stream: &[u8], lines: &str, requests: usize) {
    let mut seen = 0;
    for line in lines.lines() {
        let len = u32::from_be_bytes(stream.split_off(..5).unwrap()[1..].try_into().unwrap());
        let frame = Frame::decode(stream.split_off(..len as usize).unwrap()).unwrap();
        let Some(encoded) = frame.request else {
            continue;
        };
        assert!(crate::oracle::agrees_with_prost(&encoded));
        let found = SinkRequest::from(Datum::decode(encoded).unwrap());
        let expected = &serde_json::from_str::<Value>(line).unwrap()["request"];
        let binary = |value: &Value| BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap();
        assert_eq!(found.id, expected["id"]);
        assert_eq!(found.value, binary(&expected["value"]));
        assert_eq!(
            found.keys,
            expected["keys"].as_array().cloned().unwrap_or_default()
        );
        assert_eq!(serde_json::json!(found.headers), expected["headers"]);
        assert_eq!(format!("{:?}", found.event_time), expected["event_time"]);
        assert_eq!(
            (found.watermark(), found.watermark.timestamp_nanos_opt()),
            (None, Some(-1))
        );
        let count = &expected["metadata"]["sys_metadata"]["sink"]["key_value"]["retry_count"];
        assert_eq!(
            found.retry_count().unwrap().to_string().as_bytes(),
            binary(count)
        );
        seen += 1;
    }
    assert_eq!((seen, stream), (requests, &[][..]));
}

#[test]
fn the_primary_sinks_stream() {
    check(
        include_bytes!("captures/primary.bin"),
        include_str!("captures/primary.jsonl"),
        4,
    );
}

#[test]
fn the_on_success_sinks_stream() {
    check(
        include_bytes!("captures/on-success.bin"),
        include_str!("captures/on-success.jsonl"),
        3,
    );
}
