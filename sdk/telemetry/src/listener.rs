//! The HTTP listener for metrics.
//!
//! The exporter has one of its own, but that spins when no file descriptor is left, and lets silent
//! connections take them all.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use http::{HeaderValue, Response, header};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use metrics_exporter_prometheus::PrometheusHandle;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use udsink_core::warn_throttled;

/// One more closes the oldest, so silent connections keep no scrape out.
const MAX_CONNECTIONS: usize = 32;
const SCRAPE_TIME: Duration = Duration::from_secs(30);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

pub(super) async fn serve(listener: TcpListener, metrics: PrometheusHandle) {
    let mut connections = VecDeque::<JoinHandle<()>>::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => connections.push_back(tokio::spawn(answer(stream, metrics.clone()))),
            Err(error) => {
                warn_throttled!(%error, "cannot accept a connection for metrics");
                sleep(PAUSE_AFTER_ERROR).await;
            }
        }
        connections.retain(|connection| !connection.is_finished());
        if connections.len() > MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
            let _ = oldest.await;
        }
    }
}

async fn answer(stream: TcpStream, metrics: PrometheusHandle) {
    let page = service_fn(|_| async {
        let mut response = Response::new(metrics.render());
        let text = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
        response.headers_mut().insert(header::CONTENT_TYPE, text);
        Ok::<_, Infallible>(response)
    });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), page);
    // The client sees for itself that its scrape has failed.
    let _ = timeout(SCRAPE_TIME, connection).await;
}
