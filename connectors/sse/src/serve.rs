//! The listener and its connections.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::SockRef;
use tokio::net::{TcpListener, ToSocketAddrs};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower::Layer;
use udsink_core::connector::warn_throttled;

use super::descriptors;
use super::pending::{PendingConnections, PendingSlot};
use super::routes::{self, Peer};
use super::shared::{LINGER, Shared};
use super::socket::Socket;

/// A connection that finds the kernel's queue full tries again only after a second.
const BACKLOG: i32 = 4096;
/// How long a connection may take to send its request.
const REQUEST_TIME: Duration = Duration::from_secs(10);
/// How much a connection holds of a request, and of events that its client has not read.
const CONNECTION_BUFFER: usize = 64 << 10;
const EVICTED: &str = "HTTP/1.0 503 Service Unavailable\r\n\r\nthere are too many clients\n";

pub(super) async fn bind(address: impl ToSocketAddrs) -> io::Result<TcpListener> {
    let explain = |error: io::Error| match error.kind() {
        io::ErrorKind::InvalidInput => {
            io::Error::other("give a host and a port, like 127.0.0.1:8080")
        }
        _ => error,
    };
    let listener = TcpListener::bind(address).await.map_err(explain)?;
    SockRef::from(&listener).listen(BACKLOG)?;
    Ok(listener)
}

/// Not `axum::serve`, which has no limit on connections that send nothing, and cannot close those
/// that read nothing. Either would use up the descriptors that the other sinks need.
pub(super) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    let accepting = accept(listener, &shared, &mut connections);
    shared.closing.run_until_cancelled(accepting).await;
    let _ = timeout(LINGER, connections.join_all()).await;
}

async fn accept(listener: TcpListener, shared: &Arc<Shared>, connections: &mut JoinSet<()>) {
    let router = routes::router(shared);
    let mut pending = PendingConnections::new(descriptors::for_pending());
    loop {
        match listener.accept().await {
            Ok((stream, address)) => {
                let socket = Socket::new(stream, shared.settings.stall_timeout);
                if let Some(slot) = pending.admit().await {
                    connections.spawn(serve_connection(socket, address, slot, router.clone()));
                }
            }
            Err(error) => {
                warn_throttled!(%error, "cannot accept a client");
                sleep(Duration::from_millis(100)).await;
            }
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn serve_connection(
    mut socket: Socket,
    address: SocketAddr,
    slot: PendingSlot,
    router: Router,
) {
    let subscribed = CancellationToken::new();
    let peer = Peer {
        address,
        subscribed: subscribed.clone(),
    };
    let service = TowerToHyperService::new(Extension(peer).layer(router));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIME)
        .max_buf_size(CONNECTION_BUFFER)
        .keep_alive(false)
        .serve_connection(TokioIo::new(&mut socket), service);
    let evicted = async {
        let evicted = subscribed.run_until_cancelled(slot.evicted()).await;
        evicted.filter(|()| !subscribed.is_cancelled())
    };
    tokio::select! {
        // A request that has arrived gets its answer.
        biased;
        // A connection's errors are its client's business.
        _ = connection => return,
        Some(()) = evicted => {}
    }
    socket.close_with(EVICTED);
}
