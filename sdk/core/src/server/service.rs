//! The two gRPC methods, on HTTP bodies. tonic's codec would copy and queue each message.

use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use http::header::{CONTENT_TYPE, HeaderValue};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status, body::Body};
use tower::Service;
use udsink_proto::{IS_READY_PATH, SINK_FN_PATH};

use super::connection_state::ConnectionState;
use super::reader::Reader;
use super::shared::Shared;
use super::status::{gone, stopping};
use super::{results, stream};
use crate::Context;
use crate::error::panic;
use crate::telemetry::warn_throttled;

/// How long a peer may be silent before a stream that has ended stops reading from it.
const QUIET: Duration = Duration::from_secs(1);

type Request = http::Request<Body>;
type Response = http::Response<Body>;
type Answer = BoxFuture<'static, Result<Response, Infallible>>;

pub(super) fn new(
    shared: &Arc<Shared>,
) -> impl Service<Request, Response = Response, Error = Infallible, Future = Answer> + Clone + use<>
{
    // A connection that lingers must not keep the sinker from being dropped.
    let shared = Arc::downgrade(shared);
    tower::service_fn(move |request| -> Answer { Box::pin(route(shared.clone(), request)) })
}

async fn route(shared: Weak<Shared>, request: Request) -> Result<Response, Infallible> {
    let (head, mut body) = request.into_parts();
    if head.uri.path() == IS_READY_PATH {
        // Answering first would reset the request, which some clients report as an error.
        discard(&mut body).await;
    }
    Ok(match (head.uri.path(), shared.upgrade()) {
        (_, None) => stopping().into_http(),
        (SINK_FN_PATH, Some(shared)) => sink_fn(shared, body),
        (IS_READY_PATH, Some(shared)) => {
            let ready = panic::catch_fn(&shared.settings.liveness).unwrap_or(false);
            let frames = [Frame::data(results::ready(ready)), trailers(Status::ok(""))];
            respond(futures_util::stream::iter(frames))
        }
        _ => Status::unimplemented("this server has only sink.v1.Sink").into_http(),
    })
}

fn sink_fn(shared: Arc<Shared>, body: Body) -> Response {
    let (replies, frames) = mpsc::channel(2);
    let (connection, guard) = ConnectionState::new(&shared);
    let tracked = shared.streams.token();
    tokio::spawn(async move {
        let mut reader = Reader::new(body, shared.settings.limits);
        let status = run_stream(&shared, connection.context(), &mut reader, &replies).await;
        let is_fault = !matches!(
            status.code(),
            Code::Ok | Code::Unavailable | Code::Cancelled
        );
        if is_fault {
            warn_throttled!(code = ?status.code(), "a stream ended: {}", status.message());
        }
        let cut_off = shared.cut_off.clone();
        drop((connection, shared));
        // A panic stops the server, which must last until the engine can read the report.
        let _reporting = (status.code() == Code::Internal).then_some(tracked);

        let send_status = async move {
            let _ = replies.send(trailers(status)).await;
            drop(replies);
            // The engine reads nothing until it has sent its whole batch. If that failed, it
            // would report its own error in place of this one.
            if is_fault {
                discard(&mut reader.into_body()).await;
            }
        };
        // A stream that is cut off still gets a moment to say why.
        tokio::select! {
            () = send_status => {}
            () = async { cut_off.cancelled().await; sleep(QUIET).await } => {}
        }
    });
    respond(ReceiverStream::new(frames).inspect(move |_| {
        let _held = &guard;
    }))
}

/// Runs a stream, and returns the status that ends it. A handler goes on when the engine goes away
/// or the server stops, but only until the stop deadline.
async fn run_stream(
    shared: &Shared,
    context: &Context,
    reader: &mut Reader,
    replies: &mpsc::Sender<Frame<Bytes>>,
) -> Status {
    let deadline = shared.settings.stop_deadline;
    tokio::select! {
        biased;
        ended = stream::run(shared, context, reader, replies) => {
            ended.err().unwrap_or(Status::ok(""))
        }
        () = async { replies.closed().await; sleep(deadline).await } => {
            warn_throttled!("a handler was cut off, {deadline:?} after the engine went away");
            gone()
        }
        () = shared.cut_off.cancelled() => {
            Status::unavailable("the sink is stopping, and this batch ran past the deadline")
        }
    }
}

async fn discard(body: &mut Body) {
    while let Ok(Some(Ok(_))) = timeout(QUIET, body.frame()).await {}
}

fn respond(frames: impl futures_util::Stream<Item = Frame<Bytes>> + Send + 'static) -> Response {
    let body = StreamBody::new(frames.map(Ok::<_, Infallible>));
    let mut response = Response::new(Body::new(body));
    let grpc = HeaderValue::from_static("application/grpc");
    response.headers_mut().insert(CONTENT_TYPE, grpc);
    response
}

fn trailers(status: Status) -> Frame<Bytes> {
    let mut headers = status.into_http::<()>().into_parts().0.headers;
    headers.remove(CONTENT_TYPE);
    Frame::trailers(headers)
}
