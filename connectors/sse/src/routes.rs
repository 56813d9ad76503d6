//! What a request gets.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Query, State};
use axum::middleware::map_request_with_state;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use futures_util::stream;
use http::{HeaderMap, HeaderValue, Method, StatusCode, Version, header};
use tokio_util::sync::CancellationToken;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};
use udsink_core::connector::{catch_panic_in, warn_throttled};

use super::client::SseClient;
use super::descriptors::{self, Descriptor};
use super::host;
use super::shared::Shared;
use super::subscriber::{Slot, Subscriber};

/// The connection of a request.
#[derive(Clone)]
pub(super) struct Peer {
    pub(super) address: SocketAddr,
    /// Fires when it has become a client.
    pub(super) subscribed: CancellationToken,
}

pub(super) fn router(shared: &Arc<Shared>) -> Router {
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
    router = router.fallback(lost);
    if host::is_loopback(shared.address.ip()) {
        router = router.layer(map_request_with_state(shared.clone(), host::check));
    }
    router.with_state(shared.clone())
}

async fn subscribe(
    State(shared): State<Arc<Shared>>,
    Extension(peer): Extension<Peer>,
    Query(params): Query<Vec<(String, String)>>,
    headers: HeaderMap,
) -> Result<Response, (StatusCode, String)> {
    let client = SseClient {
        address: peer.address,
        params,
        headers,
        sent: 0,
        skipped: 0,
        missed: 0,
    };
    let refusal = |status, text: &str| (status, format!("{text}\n"));
    let bad = |text: &str| refusal(StatusCode::BAD_REQUEST, text);
    let pace = client.pace().map_err(|text| bad(&text))?;
    let Some(start) = shared.events.start(client.header("last-event-id")) else {
        return Err(bad("Last-Event-ID is not an id of this stream"));
    };
    let Some(slot) = take_slot(&shared) else {
        let status = StatusCode::SERVICE_UNAVAILABLE;
        return Err(refusal(status, "there are too many clients"));
    };
    // Last, so that each client that this hook admits comes to the other one.
    let filter = catch_panic_in(|| (shared.settings.on_connect)(&client))
        .unwrap_or_else(|panic| {
            warn_throttled!(%panic, "the connect hook panicked");
            Err(StatusCode::INTERNAL_SERVER_ERROR)
        })
        .map_err(|status| refusal(status, &status.to_string()))?;

    peer.subscribed.cancel();
    let subscriber = Subscriber::new(shared, slot, client, filter, pace, start);
    let body = stream::unfold(subscriber, |mut subscriber| async {
        Some((Ok::<_, Infallible>(subscriber.next().await?), subscriber))
    });
    let headers = [
        (header::CONTENT_TYPE.as_str(), "text/event-stream"),
        (header::CACHE_CONTROL.as_str(), "no-store"),
        // Or nginx, the commonest ingress, holds events back.
        ("x-accel-buffering", "no"),
    ];
    let mut response = (headers, Body::from_stream(body)).into_response();
    // Such a body is not chunked, so a process that exits ends it cleanly, with no error in `curl`.
    *response.version_mut() = Version::HTTP_10;
    Ok(response)
}

fn take_slot(shared: &Shared) -> Option<Slot> {
    let permit = shared.slots.clone().try_acquire_owned().ok()?;
    let Some(descriptor) = Descriptor::take() else {
        warn_throttled!(
            clients = descriptors::for_clients(),
            "a client is refused, to keep file descriptors for the rest of the process: \
             for more clients, raise `ulimit -n`"
        );
        return None;
    };
    Some((permit, descriptor))
}
