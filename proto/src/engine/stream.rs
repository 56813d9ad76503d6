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

    /// Like [`exchange`](Self::exchange), for each request's id and its encoded bytes.
    pub async fn exchange_encoded(
        &mut self,
        ids: &[&str],
        requests: &[&[u8]],
    ) -> Result<Vec<sink_response::Result>, Breach> {
        for piece in frame::pieces(requests.iter().copied().map(frame::encoded)) {
            self.send(piece).await?;
        }
        align(ids, self.results().await?)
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

    /// Like [`recv`](Self::recv), and leaves the frame undecoded, for a driver that must be cheap.
    pub async fn recv_raw(&mut self) -> Result<Option<Bytes>, Breach> {
        self.0.recv_raw().await
    }

    /// The results up to the next EOT, unchecked. Like the engine, it ignores any in the EOT frame.
    pub async fn results(&mut self) -> Result<Vec<sink_response::Result>, Breach> {
        let mut results = Vec::new();
        loop {
            let mut frame = self.recv().await?.ok_or(Breach::Closed)?;
            if frame.status.is_some_and(|status| status.eot) {
                return Ok(results);
            }
            results.append(&mut frame.results);
        }
    }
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
        let frame = self.recv_raw().await?.map(T::decode).transpose();
        Ok(frame.map_err(|error| Status::internal(error.to_string()))?)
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
