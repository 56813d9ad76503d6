//! The two calls.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Response, Status, Streaming, body::Body};
use udsink_proto::sink::v1::{ReadyResponse, SinkRequest, SinkResponse, sink_server::Sink};

use crate::state::{BATCHES, HAS_FAILED};
use crate::{fault::fault, stream::SinkStream};

/// prost passes over unknown fields, so this fault spoils a frame that has the suite's field 100.
pub(crate) fn strict_decoder(request: http::Request<Body>) -> http::Request<Body> {
    if !fault("field/from-the-future") {
        return request;
    }
    let spoil = |data: Bytes| {
        if data.windows(2).any(|tag| tag == b"\xa2\x06") {
            Bytes::from_static(b"\0\0\0\0\x01\xff")
        } else {
            data
        }
    };
    request.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(spoil))))
}

pub(crate) struct Service;

#[tonic::async_trait]
impl Sink for Service {
    type SinkFnStream = UnboundedReceiverStream<Result<SinkResponse, Status>>;

    async fn sink_fn(
        &self,
        request: Request<Streaming<SinkRequest>>,
    ) -> Result<Response<Self::SinkFnStream>, Status> {
        let (replies, stream) = mpsc::unbounded_channel();
        tokio::spawn(SinkStream::new(request.into_inner(), replies).run());
        Ok(Response::new(stream.into()))
    }

    async fn is_ready(&self, _: Request<()>) -> Result<Response<ReadyResponse>, Status> {
        static ASKED: AtomicUsize = AtomicUsize::new(0);
        let busy = !BATCHES.is_empty();
        let unready = fault("ready/idle")
            || (busy && (fault("ready/during-batch") || fault("ready/handler-pending")))
            || (HAS_FAILED.load(SeqCst) && fault("ready/after-failure"))
            || (ASKED.fetch_add(1, SeqCst) < 5 && fault("quirk/warms-up"));
        Ok(Response::new(ReadyResponse { ready: !unready }))
    }
}
