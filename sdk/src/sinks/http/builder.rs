use std::time::Duration;
use std::{env, fmt, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request};
use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::reply::{HttpReply, Verdict};
use super::secrets::Secrets;
use super::settings::Settings;
use crate::sinks::error::SetupError;
use crate::{BoxError, Datum};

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
/// The last method says what a request holds, and returns any mistake made on the way:
///
/// | Method | A request holds |
/// |---|---|
/// | [`each`](Self::each) | one message |
/// | [`json_lines`](Self::json_lines), [`json_array`](Self::json_array) | a chunk of JSON values |
/// | [`batch`](Self::batch) | a chunk, in a body that a closure builds |
///
/// It gives an ordinary [`EachSink`](crate::EachSink) or [`BatchSink`](crate::BatchSink), with
/// [`Retry`](crate::Retry) and an adaptive limit already on, which that type's methods can change.
///
/// # Replies
///
/// [`Verdict`] says what each status means, and [`classify`](Self::classify) changes that. A chunk
/// that is poison is halved until the bad message stands alone. `Retry-After` pauses every request.
///
/// A reason has the origin, the status and the first 500 bytes of the body. Where the body repeats
/// the URL's path, query or password, or the value of a header, that is replaced by `***`.
///
/// A 307 or 308 is followed up to five times, with the same method and body, but never from
/// `https` to `http`. No header that you set goes to another origin, except `Content-Type`. Any
/// other redirect fails, and names its target.
///
/// # Connections
///
/// Servers are trusted by Mozilla's roots and by the system's store, or in its place by
/// `SSL_CERT_FILE` and `SSL_CERT_DIR`. `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` are honoured.
/// A request carries its message's `traceparent`.
///
/// # Traps
///
/// - **A 200 is taken for success.** A bulk API answers 200 although it has refused some items: use
///   [`read_items`](Self::read_items).
/// - **A request may be sent twice.** Its `Idempotency-Key` lets the server notice, within the
///   limits that [`identity`](Self::identity) describes.
/// - **Some servers answer 400 to a wrong URL or token.** Every message would then go to the
///   fallback sink, so [`classify`](Self::classify) that as a failure.
#[must_use]
pub struct Http {
    /// Or else the first mistake.
    pub(super) settings: Result<Settings, SetupError>,
}

impl Http {
    /// Posts to this URL. A user and a password in it are sent as basic authentication.
    pub fn new(url: impl AsRef<str>) -> Self {
        let remedy = "give one that starts with http:// or https://";
        Self::at(url.as_ref()).unwrap_or_else(|cause| Self {
            settings: Err(mistake("use the URL", format!("{cause}; {remedy}"))),
        })
    }

    /// Like [`new`](Self::new), with the URL in an environment variable, which an error then names.
    pub fn from_env(variable: &str) -> Self {
        let http = match env::var_os(variable) {
            Some(url) => Self::at(&url.to_string_lossy()),
            None => Err("it is not set".into()),
        };
        let remedy = format!("set {variable} to an http:// or https:// URL");
        http.unwrap_or_else(|cause| Self {
            settings: Err(mistake("use the URL", format!("{cause}; {remedy}"))),
        })
    }

    /// The error leaves the URL out, because it may be a secret.
    fn at(url: &str) -> Result<Self, String> {
        let mut url = Url::parse(url).map_err(|error| format!("it is not valid ({error})"))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err("it has another scheme".into());
        }
        let secrets = Secrets::of(&url);
        let decode = |part| percent_decode_str(part).collect::<Vec<u8>>();
        let (user, password) = (decode(url.username()), url.password().map(decode));
        // Neither fails on a URL with a host.
        let _ = (url.set_username(""), url.set_password(None));
        url.set_fragment(None);
        let http = Self {
            settings: Ok(Settings::new(url, secrets)),
        };
        Ok(match (&*user, password) {
            ([], None) => http,
            (user, password) => http.basic_auth(user, password.unwrap_or_default()),
        })
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        if let Ok(settings) = &mut self.settings {
            change(settings);
        }
        self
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
            let mut value = HeaderValue::from_bytes(value.as_ref().trim_ascii()).map_err(|_| {
                let cause = "its value has a line break or another control character";
                mistake(&format!("set the header {name}"), cause.into())
            })?;
            if name != CONTENT_TYPE {
                value.set_sensitive(true);
                settings.secrets.add_header(value.as_bytes());
            }
            settings.headers.insert(name, value);
            Ok(settings)
        });
        Self { settings }
    }

    /// Sends `Authorization: Bearer` with this token. For one that changes, use
    /// [`authorize`](Self::authorize).
    pub fn bearer_auth(self, token: impl AsRef<str>) -> Self {
        let value = format!("Bearer {}", token.as_ref().trim());
        self.header(AUTHORIZATION.as_str(), value)
    }

    /// Sends `Authorization: Basic` with this user and password.
    pub fn basic_auth(self, user: impl AsRef<[u8]>, password: impl AsRef<[u8]>) -> Self {
        let pair = [user.as_ref(), password.as_ref()];
        let value = format!("Basic {}", BASE64_STANDARD.encode(pair.join(&b':')));
        let texts = pair.map(String::from_utf8_lossy);
        self.with(|settings| texts.iter().for_each(|text| settings.secrets.add(text)))
            .header(AUTHORIZATION.as_str(), value)
    }

    /// Makes headers for each request: a token that rotates, or a signature of the body.
    ///
    /// The closure sees the request as it will be sent, and runs within its time-out. An error
    /// fails the request, which is tried again.
    ///
    /// ```
    /// use udsink::sinks::{HeaderMap, Http};
    ///
    /// let http = Http::new("https://api.example.com/events").authorize(async |_request| {
    ///     let token = tokio::fs::read_to_string("/var/run/secrets/api/token").await?;
    ///     let mut headers = HeaderMap::new();
    ///     headers.insert("authorization", format!("Bearer {}", token.trim()).parse()?);
    ///     Ok(headers)
    /// });
    /// ```
    pub fn authorize<F, Fut>(self, authorize: F) -> Self
    where
        F: FnOnce(Request<Bytes>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<HeaderMap, BoxError>> + Send + 'static,
    {
        self.with(|settings| {
            settings.authorize = Some(Box::new(move |request| {
                Box::pin(authorize.clone()(request))
            }));
        })
    }

    /// Compresses each body, and says so in `Content-Encoding`.
    pub fn gzip(self) -> Self {
        self.with(|settings| settings.is_gzipped = true)
    }

    /// Sets how long a request may take, with its redirects and its reply: 10 s by default, and a
    /// day at most. A stop waits for the requests under way, and a pod has 30 s for that.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|settings| settings.timeout = timeout.min(Duration::from_secs(86_400)))
    }

    /// Decides what a reply means, in place of [`Verdict::of`].
    ///
    /// ```
    /// use udsink::sinks::{Http, Verdict};
    ///
    /// let http = Http::new("https://api.example.com/orders").classify(|reply| {
    ///     match reply.status().as_u16() {
    ///         409 => Verdict::Stored, // An earlier try has created it.
    ///         status => Verdict::of(status),
    ///     }
    /// });
    /// ```
    ///
    /// A 2xx reply is then read whole first, and fails if it is over 16 MiB.
    pub fn classify(
        self,
        classify: impl Fn(&HttpReply) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        self.with(|settings| settings.classify = Some(Box::new(classify)))
    }

    /// Reads a successful reply into a result for each message, in the request's order.
    ///
    /// Only the messages that failed are sent again. If the closure fails, or gives another number
    /// of results, the whole request fails. So does a reply over 16 MiB.
    ///
    /// ```
    /// use udsink::sinks::{Http, Verdict};
    ///
    /// // The server answers [[201, ""], [400, "the price is negative"]].
    /// let http = Http::new("https://api.example.com/orders").read_items(|reply| {
    ///     let items: Vec<(u16, String)> = reply.json()?;
    ///     Ok(items.iter().map(|(status, error)| Verdict::of(*status).because(error)).collect())
    /// });
    /// let sink = http.json_array()?;
    /// # Ok::<(), udsink::BoxError>(())
    /// ```
    pub fn read_items(
        self,
        read: impl Fn(&HttpReply) -> Result<Vec<Result<(), BoxError>>, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.with(|settings| settings.read_items = Some(Box::new(read)))
    }

    /// Takes the `Idempotency-Key` from the message, in place of its [fingerprint](Datum::fingerprint).
    ///
    /// The fingerprint covers the engine's id, which JetStream, Pulsar, SQS and HTTP sources can
    /// change when they deliver a message again. An id that the producer gave it does not change.
    ///
    /// ```
    /// use udsink::sinks::Http;
    ///
    /// let http = Http::new("https://api.example.com/payments")
    ///     .identity(|datum| datum.header("payment-id").map(str::to_owned));
    /// ```
    ///
    /// `None`, or an empty one, leaves the fingerprint. One that is not 1 to 255 visible ASCII
    /// characters is sent as its SHA-256. A chunk's key is a digest of its messages' keys, and a
    /// retry may cut other chunks, so only a key inside each item recognises every repeat.
    pub fn identity<I: Into<Vec<u8>>>(
        self,
        identity: impl Fn(&Datum) -> Option<I> + Send + Sync + 'static,
    ) -> Self {
        let identity = move |datum: &Datum| identity(datum).map(Into::into);
        self.with(|settings| settings.identity = Some(Box::new(identity)))
    }
}

pub(super) fn mistake(action: &str, cause: String) -> SetupError {
    SetupError {
        action: action.to_owned(),
        source: io::Error::new(io::ErrorKind::InvalidInput, cause),
    }
}

/// Shows no more of the URL than its origin.
impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = |settings: &Settings| settings.url.origin().ascii_serialization();
        let origin = self.settings.as_ref().map(origin);
        f.debug_tuple("Http").field(&origin).finish()
    }
}
