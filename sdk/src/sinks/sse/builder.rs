use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use tokio::net::ToSocketAddrs;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

use super::{Events, Shared, Sse, SseClient, serve};
use crate::sinks::SetupError;
use crate::sinks::encode::Encoder;
use crate::{Datum, OnPoison};

pub(super) type Filter = Box<dyn FnMut(&Datum) -> bool + Send>;
type Hook<T> = Box<dyn Fn(&SseClient) -> T + Send + Sync>;

/// The settings of an [`Sse`].
#[must_use]
pub struct SseBuilder {
    pub(super) encoder: Encoder,
    pub(super) on_connect: Hook<Result<Filter, StatusCode>>,
    pub(super) on_disconnect: Hook<()>,
    pub(super) on_poison: OnPoison,
    pub(super) is_lazy: bool,
    pub(super) max_clients: usize,
    pub(super) origins: Vec<String>,
    pub(super) page: Option<Bytes>,
    buffer: usize,
}

impl SseBuilder {
    pub(super) fn new(encoder: Encoder) -> Self {
        Self {
            encoder,
            on_connect: Box::new(|_| Ok(Box::new(|_| true))),
            on_disconnect: Box::new(|_| ()),
            on_poison: OnPoison::default(),
            is_lazy: false,
            max_clients: 1000,
            origins: Vec::new(),
            page: None,
            buffer: 16 << 20,
        }
    }

    /// Lets `hook` refuse a client with a status, or return the filter of its messages. Neither
    /// may block. Without a hook, **anyone who reaches the address reads every message.**
    ///
    /// ```
    /// use udsink::sinks::{Sse, StatusCode};
    /// use udsink::{Datum, convert};
    ///
    /// let builder = Sse::builder(convert::utf8).on_connect(|client| {
    ///     let region = client.param("region").ok_or(StatusCode::BAD_REQUEST)?.to_owned();
    ///     Ok(move |datum: &Datum| datum.keys().next() == Some(&region))
    /// });
    /// ```
    pub fn on_connect<F: FnMut(&Datum) -> bool + Send + 'static>(
        mut self,
        hook: impl Fn(&SseClient) -> Result<F, StatusCode> + Send + Sync + 'static,
    ) -> Self {
        self.on_connect = Box::new(move |client| Ok(Box::new(hook(client)?)));
        self
    }

    /// Calls `hook` when an admitted client has gone, with its final counts. It may not block.
    pub fn on_disconnect(mut self, hook: impl Fn(&SseClient) + Send + Sync + 'static) -> Self {
        self.on_disconnect = Box::new(hook);
        self
    }

    /// Holds each batch until at least one client is subscribed, whatever its filter. The server
    /// stays ready meanwhile. On shutdown a held batch fails, so the engine keeps it.
    ///
    /// By default the sink is eager, and acknowledges with nobody listening.
    pub fn lazy(mut self) -> Self {
        self.is_lazy = true;
        self
    }

    /// Sets how many bytes of past events are kept, for clients that lag or resume: 16 MiB by
    /// default. The latest batch is kept whatever its size.
    pub fn buffer(mut self, bytes: usize) -> Self {
        self.buffer = bytes;
        self
    }

    /// Sets how many clients may be subscribed at once: 1,000 by default. The next gets a 503.
    pub fn max_clients(mut self, clients: usize) -> Self {
        self.max_clients = clients.min(Semaphore::MAX_PERMITS / 2);
        self
    }

    /// Lets scripts from an origin such as `https://example.com`, or from any with `*`, read the
    /// stream. It adds to the earlier ones. By default no CORS header is sent.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Serves this HTML at `/`, to anyone.
    pub fn page(mut self, html: impl Into<Bytes>) -> Self {
        self.page = Some(html.into());
        self
    }

    /// Chooses what becomes of poison.
    pub fn on_poison(mut self, policy: OnPoison) -> Self {
        self.on_poison = policy;
        self
    }

    /// Starts to serve plain HTTP on an address such as `127.0.0.1:8080`.
    pub async fn listen(self, address: impl ToSocketAddrs + fmt::Debug) -> Result<Sse, SetupError> {
        let refused = |source| SetupError {
            action: format!("listen on {address:?}"),
            source,
        };
        let listener = serve::bind(&address).await.map_err(refused)?;
        let address = listener.local_addr().map_err(refused)?;
        let shared = Arc::new(Shared {
            events: Events::new(self.buffer),
            slots: Arc::new(Semaphore::new(self.max_clients)),
            subscribers: watch::Sender::new(0),
            closing: CancellationToken::new(),
            settings: self,
        });
        tracing::info!(%address, "serving events");
        // The task ends soon after the sink is dropped.
        tokio::spawn(serve::serve(listener, shared.clone()));
        Ok(Sse { shared, address })
    }
}

impl fmt::Debug for SseBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SseBuilder")
            .field("is_lazy", &self.is_lazy)
            .field("buffer", &self.buffer)
            .field("max_clients", &self.max_clients)
            .field("origins", &self.origins)
            .field("on_poison", &self.on_poison)
            .finish_non_exhaustive()
    }
}
