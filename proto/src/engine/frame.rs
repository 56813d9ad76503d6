//! The frames that the engine sends, each with its gRPC length prefix.

use bytes::{BufMut, Bytes};
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};

use crate::sink::v1::{Handshake, SinkRequest, TransmissionStatus, sink_request::Request};

/// A frame around any bytes, valid or not.
pub fn raw(body: &[u8]) -> Bytes {
    let mut frame = Vec::with_capacity(5 + body.len());
    frame.put_u8(0);
    frame.put_u32(u32::try_from(body.len()).unwrap_or(u32::MAX));
    frame.put_slice(body);
    frame.into()
}

/// The first frame of a stream.
pub fn handshake() -> Bytes {
    encode(SinkRequest {
        handshake: Some(Handshake { sot: true }),
        ..SinkRequest::default()
    })
}

/// One message of a batch.
pub fn request(request: Request) -> Bytes {
    encode(SinkRequest {
        request: Some(request),
        ..SinkRequest::default()
    })
}

/// The end of a batch.
pub fn eot() -> Bytes {
    encode(SinkRequest {
        status: Some(TransmissionStatus { eot: true }),
        ..SinkRequest::default()
    })
}

/// A whole batch with its EOT, in the pieces that the engine's gRPC library would write:
/// it gathers frames until it has 32 KiB.
pub fn batch(requests: impl IntoIterator<Item = Request>) -> impl Iterator<Item = Bytes> {
    pieces(requests.into_iter().map(request))
}

/// One message of a batch, from a [`Request`] that is already encoded.
pub(super) fn encoded(request: &[u8]) -> Bytes {
    let mut body = Vec::with_capacity(request.len() + 6);
    encode_key(1, WireType::LengthDelimited, &mut body);
    encode_varint(request.len() as u64, &mut body);
    body.put_slice(request);
    raw(&body)
}

pub(super) fn pieces(frames: impl Iterator<Item = Bytes>) -> impl Iterator<Item = Bytes> {
    let mut frames = frames.chain([eot()]);
    std::iter::from_fn(move || {
        let mut piece = Vec::from(frames.next()?);
        while piece.len() < 32 << 10
            && let Some(frame) = frames.next()
        {
            piece.extend_from_slice(&frame);
        }
        Some(piece.into())
    })
}

fn encode(frame: SinkRequest) -> Bytes {
    raw(&frame.encode_to_vec())
}
