use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use tokio::net::ToSocketAddrs;
use tokio::sync::Semaphore;
use udsink_core::connector::SetupError;
use udsink_core::convert::{self, Convert};
use udsink_core::{BoxError, Datum, OnPoison};

use super::client::SseClient;
use super::shared::{Settings, Shared};
use super::sink::Sse;
use super::{descriptors, serve};

/// The settings of an [`Sse`], which has an example.
///
/// Hooks and filters must not block. A panic in one costs only that connection or that event.
#[must_use]
pub struct SseBuilder {
    encoder: convert::Boxed<Bytes>,
    settings: Settings,
}

impl Sse {
    /// Starts a sink whose events hold what `encoder` makes of each message. A message is poison if
    /// the result is not UTF-8, or is over 16 MiB as an event.
    pub fn builder<T: Into<Bytes> + 'static, E: Into<BoxError> + 'static>(
        encoder: impl Fn(&Datum) -> Result<T, E> + Send + Sync + 'static,
    ) -> SseBuilder {
        let settings = Settings {
            on_connect: Box::new(|_| Ok(Box::new(|_| true))),
            on_disconnect: Box::new(|_| ()),
            on_poison: OnPoison::default(),
            is_lazy: false,
            max_clients: 1000,
            stall_timeout: Duration::from_secs(60),
            origins: Vec::new(),
            hosts: Vec::new(),
            page: None,
            buffer: 16 << 20,
        };
        let encoder = convert::boxed(encoder.map(Into::into));
        SseBuilder { encoder, settings }
    }
}

impl SseBuilder {
    /// Lets `hook` refuse a client with a status, or return the filter of its messages.
    /// Without a hook, **anyone who reaches the address reads every message.**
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
        self.settings.on_connect = Box::new(move |client| Ok(Box::new(hook(client)?)));
        self
    }

    /// Calls `hook` when an admitted client has gone, with its final counts.
    pub fn on_disconnect(mut self, hook: impl Fn(&SseClient) + Send + Sync + 'static) -> Self {
        self.settings.on_disconnect = Box::new(hook);
        self
    }

    /// Holds each batch until at least one client is subscribed, whatever its filter. The server
    /// stays ready meanwhile. On shutdown a held batch fails, so the engine keeps it.
    ///
    /// By default the sink acknowledges messages even when nobody listens. If a lazy sink is a
    /// best-effort branch, it holds up only that branch's queue. A stop then waits for the queue
    /// until its deadline.
    pub fn lazy(mut self) -> Self {
        self.settings.is_lazy = true;
        self
    }

    /// Sets how many bytes of past events are kept, for clients that lag or resume: 16 MiB by
    /// default. An event counts twice, as text and as the message for the filters. The latest batch
    /// is kept whatever its size.
    pub fn buffer(mut self, bytes: usize) -> Self {
        self.settings.buffer = bytes;
        self
    }

    /// Sets how many clients may be subscribed at once: 1,000 by default. The next gets a 503.
    ///
    /// Each client takes a file descriptor, and the process's other sinks need some too. So all the
    /// clients of a process together get at most three eighths of its `ulimit -n`, which is 384 of
    /// 1,024. For 1,000 clients, raise that limit to 4,096.
    pub fn max_clients(mut self, clients: usize) -> Self {
        self.settings.max_clients = clients.min(Semaphore::MAX_PERMITS / 2);
        self
    }

    /// Sets how long a client may leave its connection full before it is dropped, which frees its
    /// slot: 60 s by default. A browser connects again when it wakes, and resumes.
    ///
    /// The time starts once the kernel's buffers, of some hundred KiB, have filled. Until then a
    /// client that has stopped reading looks like any other.
    pub fn stall_timeout(mut self, time: Duration) -> Self {
        self.settings.stall_timeout = time;
        self
    }

    /// Lets scripts from an origin such as `https://example.com`, or from any with `*`, read the
    /// stream. It adds to the earlier ones. By default no CORS header is sent.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.settings.origins.push(origin.into());
        self
    }

    /// Accepts requests for a host name such as `events.example.com`, given without a port. It adds
    /// to the earlier ones.
    ///
    /// On a loopback address, the sink answers 403 to a request whose `Host` is not `localhost` or a
    /// loopback address. That keeps a web page from reading the stream by DNS rebinding. Use this
    /// when a proxy in the same pod passes its own `Host` on. Other addresses accept any host.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.settings.hosts.push(name.into());
        self
    }

    /// Serves this HTML at `/`, to anyone: the connect hook is not asked.
    pub fn page(mut self, html: impl Into<Bytes>) -> Self {
        self.settings.page = Some(html.into());
        self
    }

    /// Chooses what becomes of poison.
    pub fn on_poison(mut self, policy: OnPoison) -> Self {
        self.settings.on_poison = policy;
        self
    }

    /// Starts to serve plain HTTP on an address such as `127.0.0.1:8080`.
    pub async fn listen(self, address: impl ToSocketAddrs + fmt::Debug) -> Result<Sse, SetupError> {
        let refused = |source| SetupError::new(format!("listen on {address:?}"), source);
        let listener = serve::bind(&address).await.map_err(refused)?;
        let address = listener.local_addr().map_err(refused)?;
        let max_clients = self.settings.max_clients.min(descriptors::for_clients());
        tracing::info!(%address, max_clients, "serving events");
        let shared = Arc::new(Shared::new(self.settings, address));
        // The task ends soon after the sink is dropped.
        tokio::spawn(serve::serve(listener, shared.clone()));
        Ok(Sse::new(shared, self.encoder))
    }
}

impl fmt::Debug for SseBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SseBuilder").field(&self.settings).finish()
    }
}
