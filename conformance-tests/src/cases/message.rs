//! Messages that a sink may not expect. Any status will do.

use prost::{Message, encoding::bytes::encode};
use udsink_proto::engine::frame;
use udsink_proto::sink::v1::sink_request::Request;

use crate::case::cases;
use crate::probe::{BROKEN, Probe, Tried, ensure};

/// What the engine sends for a watermark that it does not know: -1 ms.
pub(super) const UNKNOWN_WATERMARK: udsink_proto::Timestamp = udsink_proto::Timestamp {
    seconds: -1,
    nanos: 999_000_000,
};

/// What the old engines, written in Go, send for it.
const GO_ZERO_TIME: udsink_proto::Timestamp = udsink_proto::Timestamp {
    seconds: -62_135_596_800,
    nanos: 0,
};

cases! {
    Sink Must "value/empty" => empty,
        "Answer a message whose value is empty.", BROKEN;
    Sink Must "value/binary" => binary,
        "Answer a message whose value is not UTF-8.", BROKEN;
    Sink Must "value/large" => large,
        "Answer a message of 5 MiB, which is over gRPC's default limit.", BROKEN;
    Sink Must "field/no-watermark" => no_watermark,
        "Answer a message with no watermark, as in most MonoVertices.", BROKEN;
    Sink Must "field/unknown-watermark" => unknown_watermark,
        "Answer a message whose watermark is -1 ms, or in year 1.", BROKEN;
    Sink Must "field/no-metadata" => no_metadata,
        "Answer a message with no metadata, as engines before 1.8.1 send.", BROKEN;
    Sink Must "field/no-keys" => no_keys,
        "Answer a message with no keys and no headers.", BROKEN;
    Sink Should "field/from-the-future" => from_the_future,
        "Pass over a field whose number is unknown.",
        "The sink breaks when a later engine adds a field.";
}

/// Sends a changed message, and then an ordinary one to see that the stream has survived it.
async fn changed(probe: &mut Probe, what: &str, change: impl Fn(&mut Request)) -> Tried {
    let mut link = probe.open().await?;
    let mut batch: Vec<_> = probe.messages(1).collect();
    batch.iter_mut().for_each(change);
    probe.log.sent(format!("(the next message has {what})"));
    link.exchange(batch).await?;
    link.exchange(probe.messages(1)).await.map(drop)
}

/// Every byte, in an order that is not UTF-8.
pub(super) fn every_byte() -> Vec<u8> {
    (0..=u8::MAX).rev().collect()
}

/// More than gRPC's default limit.
pub(super) fn large_value() -> Vec<u8> {
    vec![b'x'; 5 << 20]
}

async fn empty(probe: &mut Probe) -> Tried {
    changed(probe, "an empty value", |m| m.value.clear()).await
}

async fn binary(probe: &mut Probe) -> Tried {
    changed(probe, "a binary value", |m| m.value = every_byte()).await
}

async fn large(probe: &mut Probe) -> Tried {
    changed(probe, "a large value", |m| m.value = large_value()).await
}

async fn no_watermark(probe: &mut Probe) -> Tried {
    changed(probe, "no watermark", |m| m.watermark = None).await
}

async fn unknown_watermark(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    for (what, time) in [("of -1 ms", UNKNOWN_WATERMARK), ("in year 1", GO_ZERO_TIME)] {
        probe
            .log
            .sent(format!("(the next message has a watermark {what})"));
        let watermark = Some(time);
        link.exchange(probe.messages(1).map(|message| Request {
            watermark,
            ..message
        }))
        .await?;
    }
    link.exchange(probe.messages(1)).await.map(drop)
}

async fn no_metadata(probe: &mut Probe) -> Tried {
    changed(probe, "no metadata", |m| m.metadata = None).await
}

async fn no_keys(probe: &mut Probe) -> Tried {
    changed(probe, "no keys or headers", |m| {
        m.keys.clear();
        m.headers.clear();
    })
    .await
}

async fn from_the_future(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    let request = probe.messages(1).next().unwrap_or_default();
    let mut inner = request.encode_to_vec();
    encode(100, &b"new".to_vec(), &mut inner);
    let mut outer = Vec::new();
    encode(1, &inner, &mut outer);
    encode(100, &b"new".to_vec(), &mut outer);
    (link.send_raw("a message with a field 100", frame::raw(&outer))).await;
    link.send_raw("EOT", frame::eot()).await;
    let (results, _) = link.results().await?;
    let answered = matches!(&results[..], [only] if only.id == request.id);
    ensure!(answered, "{} results, and not its own alone", results.len());
    Ok(())
}
