//! The HTTP side.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Query, State};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use futures_util::stream;
use http::{HeaderMap, HeaderValue, Method, StatusCode, Version, header};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream, ToSocketAddrs};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tower::Layer;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::feed::Feed;
use super::{Shared, SseClient};
use crate::connector::{catch_panic_in, warn_throttled};

/// Connections beyond the clients, for the page and for refusals. More wait in the kernel's queue.
const SPARE_CONNECTIONS: usize = 64;
/// How long a connection may take to send its request.
const REQUEST_TIME: Duration = Duration::from_secs(10);
/// How much a connection holds of a request, and of events that its client has not read.
const CONNECTION_BUFFER: usize = 64 << 10;
/// How long clients get to read their last events.
const LINGER: Duration = Duration::from_secs(2);

pub(super) async fn bind(address: impl ToSocketAddrs) -> io::Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .map_err(|error| match error.kind() {
            io::ErrorKind::InvalidInput => {
                io::Error::other("give a host and a port, like 127.0.0.1:8080")
            }
            _ => error,
        })
}

/// Not `axum::serve`, which has no limit on connections that send nothing, and cannot close those
/// that read nothing. Either would use up the descriptors that the other sinks need.
pub(super) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let router = router(&shared);
    let max_connections = shared.settings.max_clients + SPARE_CONNECTIONS;
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            () = shared.closing.cancelled() => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < max_connections => match accepted {
                Ok((socket, peer)) => drop(connections.spawn(converse(socket, peer, router.clone()))),
                Err(error) => {
                    warn_throttled!(%error, "cannot accept a client");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
    drop(listener);
    let _ = timeout(LINGER, connections.join_all()).await;
}

/// A connection's errors are its client's business.
async fn converse(socket: TcpStream, peer: SocketAddr, router: Router) {
    let _ = socket.set_nodelay(true);
    let service = TowerToHyperService::new(Extension(peer).layer(router));
    let _ = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIME)
        .max_buf_size(CONNECTION_BUFFER)
        .keep_alive(false)
        .serve_connection(TokioIo::new(socket), service)
        .await;
}

fn router(shared: &Arc<Shared>) -> Router {
    // A HEAD request would count as a subscriber, and release a lazy batch to nobody.
    let events = get(subscribe).head(StatusCode::METHOD_NOT_ALLOWED);
    let mut router = Router::new().route("/events", events);
    let origins = shared.settings.origins.clone();
    if !origins.is_empty() {
        let is_allowed = move |origin: &HeaderValue, _: &_| {
            let mut allowed = origins.iter().map(|allowed| allowed.trim_end_matches('/'));
            allowed.any(|allowed| allowed == "*" || origin == allowed)
        };
        let cors = CorsLayer::new()
            .allow_origin(AllowOrigin::predicate(is_allowed))
            .allow_methods([Method::GET])
            .allow_headers(AllowHeaders::mirror_request());
        router = router.layer(cors);
    }
    if let Some(page) = &shared.settings.page {
        router = router.route("/", get(Html(page.clone())));
    }
    let lost = (StatusCode::NOT_FOUND, "the stream is at /events\n");
    router.fallback(lost).with_state(shared.clone())
}

async fn subscribe(
    State(shared): State<Arc<Shared>>,
    Extension(address): Extension<SocketAddr>,
    Query(params): Query<Vec<(String, String)>>,
    headers: HeaderMap,
) -> Result<Response, (StatusCode, String)> {
    let client = SseClient {
        address,
        params,
        headers,
        sent: 0,
        skipped: 0,
        missed: 0,
    };
    let refusal = |status, text: &str| (status, format!("{text}\n"));
    let bad = |text: &str| refusal(StatusCode::BAD_REQUEST, text);
    let pace = client.pace().map_err(|text| bad(&text))?;
    let start = (shared.events.start(client.header("last-event-id")))
        .ok_or_else(|| bad("Last-Event-ID is not an id of this stream"))?;
    let slot = (shared.slots.clone().try_acquire_owned()).map_err(|_| {
        refusal(
            StatusCode::SERVICE_UNAVAILABLE,
            "there are too many clients",
        )
    })?;
    // Last, so that each client that this hook admits comes to the other one.
    let filter = catch_panic_in(|| (shared.settings.on_connect)(&client))
        .unwrap_or_else(|panic| {
            warn_throttled!(panic = panic.text, "the connect hook panicked");
            Err(StatusCode::INTERNAL_SERVER_ERROR)
        })
        .map_err(|status| refusal(status, &status.to_string()))?;

    let feed = Feed::new(shared, slot, client, filter, pace, start);
    let chunks = stream::unfold(feed, |mut feed| async {
        Some((Ok::<_, Infallible>(feed.next().await?), feed))
    });
    let headers = [
        (header::CONTENT_TYPE.as_str(), "text/event-stream"),
        (header::CACHE_CONTROL.as_str(), "no-store"),
        // Or nginx, the commonest ingress, holds events back.
        ("x-accel-buffering", "no"),
    ];
    let mut response = (headers, Body::from_stream(chunks)).into_response();
    // Such a body is not chunked, so a process that exits ends it cleanly, with no error in `curl`.
    *response.version_mut() = Version::HTTP_10;
    Ok(response)
}
