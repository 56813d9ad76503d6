//! The frames that the engine sends, each with its gRPC length prefix.

use bytes::{BufMut, Bytes};
use prost::encoding::{WireType, encode_key, encode_varint};
use prost::{Message, length_delimiter_len};

use crate::sink::v1::{Handshake, SinkRequest, TransmissionStatus, sink_request::Request};

const PIECE_LEN: usize = 32 << 10;

/// A frame around any bytes, valid or not.
pub fn raw(body: &[u8]) -> Bytes {
    let mut frame = Vec::with_capacity(5 + body.len());
    put_prefix(body.len(), &mut frame);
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
    encoded_batch(requests.into_iter().map(|request| request.encode_to_vec()))
}

/// Like [`batch`], for [`Request`]s that are already encoded.
pub fn encoded_batch(
    requests: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> impl Iterator<Item = Bytes> {
    let mut requests = Some(requests.into_iter());
    std::iter::from_fn(move || {
        let rest = requests.as_mut()?;
        // The last frame may end past the limit.
        let mut piece = Vec::with_capacity(PIECE_LEN + PIECE_LEN / 8);
        while piece.len() < PIECE_LEN {
            let Some(request) = rest.next() else {
                requests = None;
                piece.put(eot());
                break;
            };
            let request = request.as_ref();
            put_prefix(field_len(request.len()), &mut piece);
            start_field(request.len(), &mut piece);
            piece.extend_from_slice(request);
        }
        Some(piece.into())
    })
}

/// What a sink answers if it has stored every message, for
/// [`Stream::results_unless`](super::Stream::results_unless). It has no prefix.
pub fn acknowledgements(ids: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<u8> {
    let mut results = Vec::new();
    for id in ids {
        let id = id.as_ref().as_bytes();
        start_field(field_len(id.len()), &mut results);
        start_field(id.len(), &mut results);
        results.extend_from_slice(id);
    }
    results
}

/// A frame's request, a frame's results and a result's id all have the field number 1.
fn start_field(len: usize, message: &mut Vec<u8>) {
    encode_key(1, WireType::LengthDelimited, message);
    encode_varint(len as u64, message);
}

fn field_len(len: usize) -> usize {
    1 + length_delimiter_len(len) + len
}

fn put_prefix(len: usize, frame: &mut Vec<u8>) {
    frame.put_u8(0);
    frame.put_u32(u32::try_from(len).unwrap_or(u32::MAX));
}

fn encode(frame: SinkRequest) -> Bytes {
    raw(&frame.encode_to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sink::v1::{SinkResponse, sink_response};

    /// On both sides of each length that needs another byte, and of a piece's.
    const LENGTHS: [usize; 8] = [1, 125, 126, 127, 128, 16_381, 16_384, 40_000];

    #[test]
    fn a_batch_is_what_prost_would_encode() {
        let requests = LENGTHS.map(|len| Request {
            value: vec![7; len],
            ..Request::default()
        });
        let frames = requests.iter().cloned().map(request).chain([eot()]);
        let pieces = Vec::from_iter(batch(requests.clone()));
        assert_eq!(pieces.concat(), Vec::from_iter(frames).concat());
        assert_eq!(pieces.len(), 3);
    }

    #[test]
    fn acknowledgements_are_what_prost_would_encode() {
        let ids = LENGTHS.map(|len| "x".repeat(len));
        let result = |id| sink_response::Result {
            id,
            ..Default::default()
        };
        let response = SinkResponse {
            results: ids.clone().map(result).into(),
            ..Default::default()
        };
        assert_eq!(acknowledgements(ids), response.encode_to_vec());
    }
}
