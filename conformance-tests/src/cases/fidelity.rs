//! Each field reaches the handler as it was sent.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use udsink_proto::{Timestamp, sink::v1::sink_request::Request};

use super::message::{UNKNOWN_WATERMARK, every_byte};
use crate::case::cases;
use crate::probe::{Probe, Tried, ensure, group, quote, script::report, set_retry_count};

const MISLED: &str = "The handler acts on something that was not sent.";
const TIME: Timestamp = Timestamp {
    seconds: 4_102_444_800,
    nanos: 123_456_000,
};
const TIME_MICROS: i64 = 4_102_444_800_123_456;

cases! {
    Sdk Must "fidelity/value" => value,
        "Hand over the value byte for byte.", "Corrupt data is stored, and acknowledged.";
    Sdk Should "fidelity/keys" => keys,
        "Hand over the keys in order, with empty and repeated ones.", MISLED;
    Sdk Should "fidelity/headers" => headers,
        "Hand over the headers, in their own case.", MISLED;
    Sdk Should "fidelity/event-time" => event_time,
        "Hand over the event time to the microsecond, also before 1970.", MISLED;
    Sdk Should "fidelity/watermark" => watermark,
        "Hand over the watermark to the microsecond.", MISLED;
    Sdk Should "fidelity/no-watermark" => no_watermark,
        "Show an absent or unknown watermark as none, or as no later than 1970.",
        "The handler closes windows that are still open.";
    Sdk Should "fidelity/user-metadata" => user_metadata,
        "Hand over every group of user metadata, as bytes.", MISLED;
    Sdk Should "fidelity/system-metadata" => system_metadata,
        "Hand over system metadata, with `retry_count`.", MISLED;
    Sdk Should "fidelity/order" => order,
        "Hand over a batch in the order in which it was sent.", "Updates to one key change places.";
}

/// Has the handler say what it got as `field`, for each change to a message.
async fn echoed<const N: usize>(
    probe: &mut Probe,
    field: &str,
    change: impl Fn(&mut Request, usize),
) -> Tried<[Value; N]> {
    let mut link = probe.open().await?;
    let mut echoes = [const { Value::Null }; N];
    for (index, echo) in echoes.iter_mut().enumerate() {
        let mut request = probe.say("echo");
        change(&mut request, index);
        *echo = link
            .query(request)
            .await?
            .get(field)
            .cloned()
            .unwrap_or_default();
    }
    Ok(echoes)
}

fn same(field: &str, got: Value, due: Value) -> Tried {
    let (shown, sent) = (quote(got.to_string()), quote(due.to_string()));
    ensure!(
        got == due,
        "the handler saw {shown} as `{field}`, for {sent}"
    );
    Ok(())
}

async fn arrives(probe: &mut Probe, field: &str, due: Value, set: impl Fn(&mut Request)) -> Tried {
    let [got] = echoed(probe, field, |request, _| set(request)).await?;
    same(field, got, due)
}

async fn value(probe: &mut Probe) -> Tried {
    let value = probe.script("echo", json!({}), &every_byte()).value;
    let due = json!(BASE64_STANDARD.encode(&value));
    arrives(probe, "value", due, |m| m.value.clone_from(&value)).await
}

async fn keys(probe: &mut Probe) -> Tried {
    let keys = ["z", "", "键", "z", "a:b"];
    arrives(probe, "keys", json!(keys), |m| {
        m.keys = keys.map(String::from).into()
    })
    .await
}

async fn headers(probe: &mut Probe) -> Tried {
    let due = json!({ "X-Id": "Ü", "x-id": "2", "empty": "" });
    let headers = serde_json::from_value(due.clone()).unwrap_or_default();
    arrives(probe, "headers", due, |m| m.headers.clone_from(&headers)).await
}

async fn event_time(probe: &mut Probe) -> Tried {
    let early = Timestamp {
        seconds: -86_400,
        nanos: 500_000_000,
    };
    let set = |m: &mut Request, index: usize| m.event_time = Some([TIME, early][index]);
    let got: [Value; 2] = echoed(probe, "event_time", set).await?;
    same(
        "event_time",
        json!(got),
        json!([TIME_MICROS, -86_399_500_000_i64]),
    )
}

async fn watermark(probe: &mut Probe) -> Tried {
    arrives(probe, "watermark", json!(TIME_MICROS), |m| {
        m.watermark = Some(TIME)
    })
    .await
}

async fn no_watermark(probe: &mut Probe) -> Tried {
    let set = |m: &mut Request, index: usize| m.watermark = [None, Some(UNKNOWN_WATERMARK)][index];
    for got in echoed::<2>(probe, "watermark", set).await? {
        let none = got.is_null() || got.as_i64().is_some_and(|micros| micros <= 0);
        ensure!(none, "the handler saw {got} as `watermark`, for none");
    }
    Ok(())
}

async fn user_metadata(probe: &mut Probe) -> Tried {
    let due = json!({ "a": { "bytes": "/wA=" }, "ß": { "empty": "" } });
    arrives(probe, "user_metadata", due, |m| {
        let groups = &mut m.metadata.get_or_insert_default().user_metadata;
        groups.insert("a".to_owned(), group("bytes", b"\xff\0"));
        groups.insert("ß".to_owned(), group("empty", b""));
    })
    .await
}

async fn system_metadata(probe: &mut Probe) -> Tried {
    let due = json!({ "sink": { "retry_count": "Nw==" }, "tracing": { "tracestate": "YT1i" } });
    arrives(probe, "system_metadata", due, |m| {
        set_retry_count(m, 7);
        let groups = &mut m.metadata.get_or_insert_default().sys_metadata;
        groups.insert("tracing".to_owned(), group("tracestate", b"a=b"));
    })
    .await
}

async fn order(probe: &mut Probe) -> Tried {
    let batch: Vec<_> = (0..200).map(|_| probe.say("echo")).collect();
    let answers = probe.open().await?.exchange(batch).await?;
    for (index, answer) in answers.iter().enumerate() {
        same(
            "position",
            report(answer)?["position"].clone(),
            json!(index),
        )?;
    }
    Ok(())
}
