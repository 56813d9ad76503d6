use std::time::Duration;
use std::{env, fmt};

use http::{HeaderName, HeaderValue, Method};
use reqwest::Url;
use udsink_core::connector::SetupError;
use udsink_core::{BoxError, Datum};

use crate::reply::HttpReply;
use crate::route::{Route, Target};
use crate::settings::{Settings, mistake};

/// Builds a sink that posts to a URL, and survives its throttling and its outages.
///
/// ```no_run
/// use udsink::{BoxError, Server, sinks::Http};
///
/// #[tokio::main]
/// async fn main() -> Result<(), BoxError> {
///     let http = Http::new("https://logs.example.com/ingest").bearer_auth(std::env::var("TOKEN")?);
///     Server::new(http.gzip().json_lines()?).start().await
/// }
/// ```
///
/// Finish with one of these methods. It returns the sink, or the first error in the settings:
///
/// | Method | A request holds |
/// |---|---|
/// | [`each`](Self::each) | one message |
/// | [`json_lines`](Self::json_lines), [`json_array`](Self::json_array) | several JSON values |
/// | [`batch`](Self::batch) | several messages, in a body that a closure builds |
///
/// The sink is an ordinary [`EachSink`](udsink_core::adapter::EachSink) or
/// [`BatchSink`](udsink_core::adapter::BatchSink). It retries, and adapts its concurrency to the
/// server. Its methods configure both. You can also finish with [`stage`](Self::stage), to pass
/// what the server answers on to another sinker, or with [`client`](Self::client), for single
/// requests.
///
/// # Replies
///
/// [`HttpReply::verdict`] says what a reply means, and [`classify`](Self::classify) changes that. A
/// request that is refused as poison is halved until the bad message is alone. `Retry-After` pauses
/// every request to that URL.
///
/// A reply's body may quote the message, so logs and Numaflow's UI get only the origin and the
/// status. Dead letters and the debug log also get the first 500 bytes of the body. In those bytes,
/// secrets from the URL or a header are replaced by `***`.
///
/// A dead letter's kind is the status, such as `http_422`, for 400, 404, 409, 410, 413 and 422. It
/// is `maybe_stored` for a 2xx that seems to refuse, `url` if no URL could be made for the message,
/// `reply_too_long` for a reply of over 16 MiB, and otherwise `refused`.
///
/// A request may be sent twice, for example when its reply was lost. Its `Idempotency-Key` header
/// lets the server notice: see [`identity`](Self::identity).
///
/// # Connections
///
/// Certificates are checked against Mozilla's roots and the system's store. `SSL_CERT_FILE` and
/// `SSL_CERT_DIR` replace the system's store. `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` are
/// honoured. A request carries its message's `traceparent`.
#[must_use]
pub struct Http {
    /// Or else the first mistake.
    pub(crate) settings: Result<Settings, SetupError>,
}

impl Http {
    /// Posts to this URL. A user and a password in it are sent as basic authentication.
    pub fn new(url: impl AsRef<str>) -> Self {
        let remedy = "give one that starts with http:// or https://";
        Self::at(Target::parse(url.as_ref()), remedy)
    }

    /// Like [`new`](Self::new), with the URL in an environment variable, which an error then names.
    pub fn from_env(variable: &str) -> Self {
        let target = match env::var_os(variable) {
            Some(url) => Target::parse(&url.to_string_lossy()),
            None => Err("it is not set".into()),
        };
        Self::at(
            target,
            &format!("set {variable} to an http:// or https:// URL"),
        )
    }

    /// Posts each tenant's messages to a URL of its own, which the program looks up.
    ///
    /// `tenant` says whose message it is. A message with no tenant is poison. Each tenant is a
    /// partition, as with [`fill`](Self::fill), and its name may be logged.
    ///
    /// `url_of` runs for each request, within its time-out, so it should keep a cache if it is
    /// slow. If it fails, the request is tried again, and after a
    /// [`Throttled`](udsink_core::Throttled) the sink slows down. It can also return
    /// [`Poison`](udsink_core::Poison) or [`Skip`](udsink_core::Skip). If it gives a URL that is
    /// not valid, the tenant's messages are suspected poison.
    ///
    /// ```
    /// use udsink::{Poison, sinks::Http};
    ///
    /// let http = Http::lookup(
    ///     |datum| datum.header("tenant").map(str::to_owned),
    ///     async |tenant| match tenant.as_str() {
    ///         "acme" => Ok("https://hooks.acme.example/orders"),
    ///         "globex" => Ok("https://user:password@globex.example/in"),
    ///         _ => Err(Poison::new(format!("no URL for {tenant}")).kind("unknown_tenant").into()),
    ///     },
    /// );
    /// ```
    ///
    /// Put a tenant's credentials in its URL, or make them with [`authorize`](Self::authorize). A
    /// token or a header would go to every tenant's host, so it is an error unless you call
    /// [`share_credentials_with_tenants`](Self::share_credentials_with_tenants). `Accept`,
    /// `Content-Type` and `User-Agent` are allowed.
    pub fn lookup<T: ToString, U: Into<String>, F, Fut>(
        tenant: impl Fn(&Datum) -> Option<T> + Send + Sync + 'static,
        url_of: F,
    ) -> Self
    where
        F: FnOnce(String) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<U, BoxError>> + Send + 'static,
    {
        let route = Route::LookedUp {
            tenant: Box::new(move |datum| Some(tenant(datum)?.to_string())),
            lookup: Box::new(move |tenant| {
                let url = url_of.clone()(tenant);
                Box::pin(async { url.await.map(Into::into) })
            }),
            edits: Vec::new(),
        };
        let settings = Ok(Settings::new(route));
        Self { settings }
    }

    fn at(target: Result<Target, String>, remedy: &str) -> Self {
        let settings = target
            .map(|target| Settings::new(Route::Given(target, Vec::new())))
            .map_err(|cause| mistake("use the URL", format!("{cause}; {remedy}")));
        Self { settings }
    }

    pub(crate) fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        if let Ok(settings) = &mut self.settings {
            change(settings);
        }
        self
    }

    /// Replaces `{name}` in the URL's path or query with a text from each message. If the URL has
    /// no such placeholder, this does nothing.
    ///
    /// ```
    /// use udsink::{convert, sinks::Http};
    ///
    /// let sink = Http::new("https://api.example.com/tenants/{tenant}/events")
    ///     .fill("tenant", |datum| datum.keys().next().map(str::to_owned))
    ///     .each(convert::bytes)?;
    /// # Ok::<(), udsink::BoxError>(())
    /// ```
    ///
    /// The text is escaped, so it stays one path segment or one query value. The message is poison
    /// if the text is missing, empty or over 1,024 bytes, or could climb the path, as `..` does.
    ///
    /// Each URL is a partition of the sink, with its own limit, breaker and `Retry-After`. The text
    /// is the partition's name, and may be logged.
    pub fn fill<T: ToString>(
        self,
        name: &str,
        text: impl Fn(&Datum) -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        let pick = Box::new(move |datum: &Datum| Some(text(datum)?.to_string()));
        self.with(|settings| settings.route.fill(name, pick))
    }

    /// Changes the URL, as a connector does that adds its API's path to the user's address. What
    /// it adds is not treated as a secret.
    ///
    /// ```
    /// use udsink::sinks::Http;
    ///
    /// let http = Http::from_env("SERVER_URL").map_url(|url| url.set_path("/v2/events"));
    /// ```
    pub fn map_url(self, edit: impl Fn(&mut Url) + Send + Sync + 'static) -> Self {
        self.with(|settings| settings.route.edit(Box::new(edit)))
    }

    /// Uses another method than `POST`, such as `PUT`.
    pub fn method(self, method: Method) -> Self {
        self.with(|settings| settings.method = method)
    }

    /// Sets a header on every request, in place of an earlier one of that name.
    ///
    /// White space around the value is dropped, such as the line break at the end of a secret's file.
    pub fn header(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let settings = self.settings.and_then(|mut settings| {
            let name = HeaderName::try_from(name).map_err(|_| {
                let cause = "its name is empty, or has a space, a colon or a like character";
                mistake("set a header", cause.into())
            })?;
            let value = HeaderValue::from_bytes(value.as_ref().trim_ascii()).map_err(|_| {
                let cause = "its value has a line break or another control character";
                mistake(&format!("set the header {name}"), cause.into())
            })?;
            settings.headers.insert(name, value);
            Ok(settings)
        });
        Self { settings }
    }

    /// Compresses each body, and says so in `Content-Encoding`.
    pub fn gzip(self) -> Self {
        self.with(|settings| settings.is_gzipped = true)
    }

    /// Follows a 307 or 308, up to five times, with the same method and body.
    ///
    /// Without this, a redirect fails and the error names its target, because it may lead to a
    /// sign-in page whose 200 would be taken for success. A redirect from `https` to `http` is
    /// never followed. No header that you set goes to another origin, except `Content-Type`.
    pub fn follow_redirects(self) -> Self {
        self.with(|settings| settings.follows_redirects = true)
    }

    /// Sets how long a request may take, with its reply: 30 s by default, and a day at most.
    /// Connecting may take half of that, and at most 10 s.
    ///
    /// A pod has 30 s to stop. A request that is still under way near their end is cut off, and
    /// its messages are sent again after the restart.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|settings| settings.timeout = timeout.min(Duration::from_secs(86_400)))
    }

    /// Decides what a reply means, in place of [`HttpReply::verdict`].
    ///
    /// The closure returns a [`Verdict`](crate::sinks::Verdict), or a result as a handler would, such as
    /// one from [`Verdict::explain`](crate::sinks::Verdict::explain).
    ///
    /// ```
    /// use udsink::sinks::{Http, Verdict};
    ///
    /// let http = Http::new("https://api.example.com/orders").classify(|reply| {
    ///     match reply.status().as_u16() {
    ///         303 => Verdict::Stored, // This server redirects to the order that it has created.
    ///         400 => Verdict::Failed, // It answers 400 to a wrong token, and 422 to bad data.
    ///         _ => reply.verdict(),
    ///     }
    /// });
    /// ```
    pub fn classify<R: Into<Result<(), BoxError>>>(
        self,
        classify: impl Fn(&HttpReply) -> R + Send + Sync + 'static,
    ) -> Self {
        let classify = move |reply: &HttpReply| classify(reply).into();
        self.with(|settings| settings.classify = Some(Box::new(classify)))
    }

    /// Reads a successful reply into a result for each message, in the request's order.
    ///
    /// Only the messages that failed are sent again. If the closure fails, or gives another number
    /// of results, the whole request fails. The reply knows its messages: see
    /// [`HttpReply::datums`] and [`HttpReply::batch`].
    ///
    /// ```
    /// use std::collections::HashMap;
    /// use udsink::sinks::{Http, Verdict};
    ///
    /// // The server lists only the orders that it refused: {"order-7": "the price is negative"}.
    /// let http = Http::new("https://api.example.com/orders").read_items(|reply| {
    ///     let refused: HashMap<String, String> = reply.json()?;
    ///     let results = reply.datums().iter().map(|datum| {
    ///         match datum.keys().next().and_then(|order| refused.get(order)) {
    ///             Some(error) => Verdict::Poison.because(error),
    ///             None => Ok(()),
    ///         }
    ///     });
    ///     Ok(results.collect())
    /// });
    /// let sink = http.json_array()?;
    /// # Ok::<(), udsink::BoxError>(())
    /// ```
    pub fn read_items(
        self,
        read: impl Fn(&HttpReply) -> Result<Vec<Result<(), BoxError>>, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.with(|settings| {
            settings.read_items = Some(Box::new(read));
            settings.has_reader = true;
        })
    }

    /// Takes the `Idempotency-Key` from the message, in place of [`Datum::identity`].
    ///
    /// That default covers the engine's id, which JetStream, Pulsar, SQS and HTTP sources can
    /// change when they deliver a message again. An id that the producer gave it does not change.
    ///
    /// ```
    /// use udsink::sinks::Http;
    ///
    /// let http = Http::new("https://api.example.com/payments")
    ///     .identity(|datum| datum.header("payment-id").map(str::to_owned));
    /// ```
    ///
    /// `None`, or an empty one, leaves the default. A key that is not 1 to 255 visible ASCII
    /// characters is sent as its SHA-256.
    ///
    /// A chunk's key is a digest of its messages' keys. A retry may group the messages differently,
    /// so a server can recognise every repeat only by an id inside each message.
    pub fn identity<I: Into<Vec<u8>>>(
        self,
        identity: impl Fn(&Datum) -> Option<I> + Send + Sync + 'static,
    ) -> Self {
        let identity = move |datum: &Datum| identity(datum).map(Into::into);
        self.with(|settings| settings.idempotency_key = Some(Box::new(identity)))
    }

    /// Sends no `Idempotency-Key`. Use this for a server that answers a retry with the error of the
    /// first try, so that the retry could never succeed.
    pub fn no_idempotency_key(self) -> Self {
        self.with(|settings| settings.idempotency_key = None)
    }
}

/// Shows no more of the URL than its origin.
impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = |settings: &Settings| match &settings.route {
            Route::Given(target, _) => target.origin(),
            Route::LookedUp { .. } => "a URL for each tenant".into(),
        };
        let origin = self.settings.as_ref().map(origin);
        f.debug_tuple("Http").field(&origin).finish()
    }
}
