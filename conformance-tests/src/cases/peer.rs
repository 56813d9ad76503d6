//! Frames that the engine never sends. They cost one stream at most.

use bytes::Bytes;
use udsink_proto::engine::frame;

use super::client::still_serves;
use crate::case::cases;
use crate::probe::{Link, Probe, Tried, pause};

const SPREADS: &str = "A faulty client goes unnoticed, or takes the other streams down with it.";

cases! {
    Sdk Should "peer/no-handshake" => no_handshake,
        "End a stream that starts without a handshake with an error, and no other stream.", SPREADS;
    Sdk Should "peer/second-handshake" => second_handshake,
        "Do the same for a second handshake.", SPREADS;
    Sdk Should "peer/empty-frame" => empty_frame,
        "Do the same for a frame with no field.", SPREADS;
    Sdk Should "peer/undecodable" => undecodable,
        "Do the same for a frame that is not protobuf.", SPREADS;
    Sdk Should "peer/empty-batch" => empty_batch,
        "Answer an EOT that ends no messages with an EOT.", "Such a client waits for ever.";
    Sdk Should "peer/half-close" => half_close,
        "Answer a whole batch even if the client has then closed its half of the stream.",
        "The batch is written, and delivered again.";
}

/// Expects `link` to end with an error, and `bystander` and the process to carry on.
async fn costs_one_stream(probe: &mut Probe, mut link: Link, mut bystander: Link) -> Tried {
    // A sink that passes over the bad frame then answers, which is quicker than a time-out.
    link.send(probe.messages(1)).await;
    link.error().await?;
    pause().await;
    probe.log.sent("(on a stream that was open all along)");
    bystander.exchange(probe.messages(1)).await?;
    still_serves(probe, probe.messages(1)).await
}

async fn no_handshake(probe: &mut Probe) -> Tried {
    let connection = probe.start().await?;
    let bystander = probe.link().await?;
    probe.log.sent("no handshake on another stream");
    let stream = connection.raw_stream();
    let link = Link::new(connection, stream, probe.log.clone());
    costs_one_stream(probe, link, bystander).await
}

async fn bad_frame(probe: &mut Probe, what: &str, frame: Bytes) -> Tried {
    let bystander = probe.open().await?;
    let mut link = probe.link().await?;
    link.send_raw(what, frame).await;
    costs_one_stream(probe, link, bystander).await
}

async fn second_handshake(probe: &mut Probe) -> Tried {
    bad_frame(probe, "a second handshake", frame::handshake()).await
}

async fn empty_frame(probe: &mut Probe) -> Tried {
    bad_frame(probe, "an empty frame", frame::raw(b"")).await
}

async fn undecodable(probe: &mut Probe) -> Tried {
    // A field 1 that claims more bytes than there are.
    bad_frame(probe, "the frame 0a 7f 00", frame::raw(b"\x0a\x7f\0")).await
}

async fn empty_batch(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    link.exchange(probe.messages(0)).await?;
    link.exchange(probe.messages(1)).await.map(drop)
}

async fn half_close(probe: &mut Probe) -> Tried {
    let mut link = probe.open().await?;
    let slow = probe.script("hold", serde_json::json!({ "ms": 200 }), b"");
    link.send([slow]).await;
    link.close();
    link.answers().await.map(drop)
}
