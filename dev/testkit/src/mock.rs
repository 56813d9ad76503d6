use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::{ConnectInfo, DefaultBodyLimit};
use axum::http::{HeaderMap, Method, Uri};
use axum::response::IntoResponse;
use tokio::runtime::Runtime;

/// An HTTP server on a thread of its own, which remembers each request. It ends when dropped.
#[derive(Debug)]
pub struct Mock {
    /// Where it listens.
    pub address: SocketAddr,
    received: Arc<Mutex<Vec<Received>>>,
    runtime: Option<Runtime>,
}

/// One request.
#[derive(Debug, Clone)]
pub struct Received {
    /// How many came before it.
    pub index: usize,
    /// The client's address, which tells connections apart.
    pub peer: SocketAddr,
    /// Its method.
    pub method: Method,
    /// Its path and query.
    pub uri: Uri,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Bytes,
}

impl Mock {
    /// Listens on a free port.
    pub fn start<F, Fut>(answer: F) -> Self
    where
        F: FnOnce(Received) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output: IntoResponse> + Send + 'static,
    {
        let received = Arc::<Mutex<Vec<Received>>>::default();
        let log = received.clone();
        let handler = move |ConnectInfo(peer), method, uri, headers, body| {
            let mut log = log.lock().expect("the log");
            let request = Received {
                index: log.len(),
                peer,
                method,
                uri,
                headers,
                body,
            };
            log.push(request.clone());
            let answer = answer(request);
            async { answer.await.into_response() }
        };
        let app = axum::Router::new()
            .fallback(handler)
            .layer(DefaultBodyLimit::disable())
            .into_make_service_with_connect_info::<SocketAddr>();
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime
            .worker_threads(1)
            .enable_all()
            .build()
            .expect("a runtime");
        let _entered = runtime.enter();
        let socket = tokio::net::TcpSocket::new_v4().expect("a socket");
        socket
            .bind(([127, 0, 0, 1], 0).into())
            .expect("a free port");
        let listener = socket.listen(1024).expect("a listener");
        let address = listener.local_addr().expect("an address");
        runtime.spawn(axum::serve(listener, app).into_future());
        Self {
            address,
            received,
            runtime: Some(runtime),
        }
    }

    /// Its URL, followed by `path`.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// The requests so far, as they arrived.
    pub fn received(&self) -> Vec<Received> {
        self.received.lock().expect("the log").clone()
    }

    /// Their bodies.
    pub fn bodies(&self) -> Vec<String> {
        let text = |request: &Received| request.text().to_owned();
        self.received().iter().map(text).collect()
    }
}

/// A plain drop would block, which an async test may not do.
impl Drop for Mock {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Received {
    /// The body, which must be text.
    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).expect("text")
    }

    /// A header's value.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}
