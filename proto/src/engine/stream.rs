use std::{convert::Infallible, fmt};

use bytes::{Buf, Bytes};
use http_body_util::StreamBody;
use hyper::body::{Frame, Incoming};
use hyper::client::conn::http2::SendRequest;
use tokio::sync::mpsc;
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tonic::codec::{DecodeBuf, Decoder, Streaming};
use tonic::{Code, Status, body::Body};

use super::breach::{Breach, align};
use super::frame;
use crate::contract::MAX_FRAME_SIZE;
use crate::sink::v1::{SinkResponse, sink_request::Request, sink_response};

/// One `SinkFn` call.
pub struct Stream(pub(super) Call);

impl Stream {
    /// Sends a whole batch, then reads its results, and returns them in the batch's order.
    pub async fn exchange(
        &mut self,
        batch: Vec<Request>,
    ) -> Result<Vec<sink_response::Result>, Breach> {
        let ids: Vec<String> = batch.iter().map(|request| request.id.clone()).collect();
        for piece in frame::batch(batch) {
            self.send(piece).await?;
        }
        align(&ids, self.results().await?)
    }

    /// Sends any bytes: see [`frame`]. It waits while the sink pushes back. It fails with
    /// [`Breach::Closed`] if the sink has stopped reading, and [`recv`](Self::recv) may say why.
    pub async fn send(&mut self, bytes: Bytes) -> Result<(), Breach> {
        self.0.send(bytes).await
    }

    /// Ends the sending half. Frames can still be received.
    pub fn close(&mut self) {
        self.0.close();
    }

    /// The next frame, or `None` once the sink has ended the stream without an error.
    /// It is safe to cancel.
    pub async fn recv(&mut self) -> Result<Option<SinkResponse>, Breach> {
        self.0.recv().await
    }

    /// The results up to the next EOT, unchecked. Like the engine, it ignores any in the EOT frame.
    pub async fn results(&mut self) -> Result<Vec<sink_response::Result>, Breach> {
        Ok(self.results_unless(&[]).await?.unwrap_or_default())
    }

    /// Like [`results`](Self::results), but `None` if they are the `expected`
    /// [acknowledgements](frame::acknowledgements).
    ///
    /// Those are only compared, because decoding them costs as much as a fast sink's own work.
    pub async fn results_unless(
        &mut self,
        expected: &[u8],
    ) -> Result<Option<Vec<sink_response::Result>>, Breach> {
        let (mut matched, mut others) = (0, Vec::new());
        loop {
            let frame = self.0.recv_raw().await?.ok_or(Breach::Closed)?;
            if others.is_empty() && expected[matched..].starts_with(&frame) && is_whole(&frame) {
                matched += frame.len();
                continue;
            }
            match decode::<SinkResponse>(&frame)? {
                frame if frame.status.is_some_and(|status| status.eot) => break,
                frame => others.extend(frame.results),
            }
        }
        if matched == expected.len() && others.is_empty() {
            return Ok(None);
        }
        let mut results = decode::<SinkResponse>(&expected[..matched])?.results;
        results.append(&mut others);
        Ok(Some(results))
    }
}

/// Whether some acknowledgements end where one of them does.
fn is_whole(mut results: &[u8]) -> bool {
    while let Some(mut rest) = results.get(1..) {
        let len = prost::decode_length_delimiter(&mut rest).ok();
        match len.and_then(|len| rest.get(len..)) {
            Some(after) => results = after,
            None => return false,
        }
    }
    true
}

fn decode<T: prost::Message + Default>(frame: &[u8]) -> Result<T, Breach> {
    Ok(T::decode(frame).map_err(|error| Status::internal(error.to_string()))?)
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").finish_non_exhaustive()
    }
}

/// A gRPC call whose frames are raw bytes, so that requests can be wrong, or encoded beforehand.
pub(super) struct Call {
    requests: Option<mpsc::Sender<Bytes>>,
    replies: Replies,
}

type Head = std::pin::Pin<Box<dyn Future<Output = hyper::Result<http::Response<Incoming>>> + Send>>;

enum Replies {
    Awaited(Head),
    Open(Box<Streaming<Bytes>>),
    Ended,
}

impl Call {
    pub(super) fn start(mut sender: SendRequest<Body>, path: &str) -> Self {
        let (requests, pieces) = mpsc::channel(32);
        let body = ReceiverStream::new(pieces).map(|piece| Ok::<_, Infallible>(Frame::data(piece)));
        let request = http::Request::post(format!("http://localhost{path}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(Body::new(StreamBody::new(body)))
            .expect("the paths are constants");
        Self {
            requests: Some(requests),
            replies: Replies::Awaited(Box::pin(sender.send_request(request))),
        }
    }

    pub(super) async fn send(&mut self, bytes: Bytes) -> Result<(), Breach> {
        let requests = self.requests.as_ref().ok_or(Breach::Closed)?;
        requests.send(bytes).await.map_err(|_| Breach::Closed)
    }

    pub(super) fn close(&mut self) {
        self.requests = None;
    }

    pub(super) async fn recv<T: prost::Message + Default>(&mut self) -> Result<Option<T>, Breach> {
        self.recv_raw().await?.as_deref().map(decode).transpose()
    }

    async fn recv_raw(&mut self) -> Result<Option<Bytes>, Breach> {
        if let Replies::Awaited(head) = &mut self.replies {
            let head = head.await;
            self.replies = Replies::Ended;
            let (head, body) = head.map_err(|e| Status::from_error(e.into()))?.into_parts();
            // A call that ends before its first reply has its status among the headers.
            match Status::from_header_map(&head.headers) {
                Some(status) if status.code() == Code::Ok => {}
                Some(status) => return Err(status.into()),
                None => {
                    let limit = Some(MAX_FRAME_SIZE);
                    let replies = Streaming::new_response(Raw, body, head.status, None, limit);
                    self.replies = Replies::Open(Box::new(replies));
                }
            }
        }
        match &mut self.replies {
            Replies::Open(replies) => Ok(replies.message().await?),
            _ => Ok(None),
        }
    }
}

struct Raw;

impl Decoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, frame: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(frame.copy_to_bytes(frame.remaining())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_that_ends_inside_an_acknowledgement_is_not_whole() {
        let all = frame::acknowledgements(["ab", &"x".repeat(200)]);
        let ends = (0..=all.len()).filter(|&len| is_whole(&all[..len]));
        assert_eq!(Vec::from_iter(ends), [0, 6, all.len()]);
    }
}
