//! Requests that carry no messages.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::Method;
use udsink_core::connector::SetupError;
use udsink_core::{BoxError, TimedOut};

use crate::builder::Http;
use crate::judge;
use crate::reply::{HttpReply, Sent};
use crate::route::{Route, Target};
use crate::settings::mistake;
use crate::transport::{JSON, Transport};

/// Makes single requests with the settings of an [`Http`], for a connector that has to look
/// something up or to prepare its destination. Clones share their connections and their token.
///
/// ```no_run
/// use udsink::sinks::{Http, Method};
///
/// # #[tokio::main] async fn main() -> Result<(), udsink::BoxError> {
/// let shop = Http::new("https://shop.example.com/api").bearer_auth("token").client()?;
/// let reply = shop.request(Method::GET, &["prices", "green tea"], None).await?;
/// let cents: u64 = reply.json()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct HttpClient {
    pub(crate) transport: Arc<Transport>,
    pub(crate) base: Target,
}

impl Http {
    /// Makes a client for single requests below this URL, in place of a sink.
    pub fn client(self) -> Result<HttpClient, SetupError> {
        let mut settings = self.settings?;
        let base = match &settings.route {
            Route::Given(target, placeholders) if placeholders.is_empty() => target.clone(),
            _ => {
                let cause = "a client has no messages to make it from, as `fill` and `lookup` do";
                return Err(mistake("use the URL", cause.into()));
            }
        };
        settings.has_reader = true;
        let transport = Transport::new(settings, JSON)?;
        Ok(HttpClient { transport, base })
    }
}

impl HttpClient {
    /// A clone whose requests have one more parameter in their query. Both parts are escaped.
    #[must_use]
    pub fn with_query(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.base.url.query_pairs_mut().append_pair(name, value);
        client
    }

    /// Makes one request, within the [time-out](Http::timeout), and gives a 2xx reply of up to
    /// 16 MiB.
    ///
    /// Each segment of `path` is escaped, and added to the URL's path. The URL's query stays. A
    /// body is sent as `application/json` unless a [`header`](Http::header) says otherwise.
    ///
    /// This does not retry. Return its error from a handler, and the sink will: the error is
    /// [`Throttled`](udsink_core::Throttled) or [`TimedOut`] where the reply says so. It is never
    /// poison, unless [`classify`](Http::classify) makes it so. To get a reply of another status,
    /// such as a 404, let `classify` call it [`Stored`](crate::sinks::Verdict::Stored).
    pub async fn request(
        &self,
        method: Method,
        path: &[&str],
        body: Option<Bytes>,
    ) -> Result<HttpReply, BoxError> {
        let target = self.base.below(path)?;
        self.send(method, target, Sent::default(), body).await
    }

    /// Gives a reply only if it is judged a success.
    pub(crate) async fn send(
        &self,
        method: Method,
        target: Target,
        sent: Sent,
        body: Option<Bytes>,
    ) -> Result<HttpReply, BoxError> {
        let settings = &self.transport.settings;
        let request = self.transport.send(method, target, sent, body);
        let Ok(reply) = tokio::time::timeout(settings.timeout, request).await else {
            let origin = self.base.origin();
            let text = format!("{origin} did not answer within {:?}", settings.timeout);
            return Err(TimedOut::new(text).into());
        };
        let reply = reply?;
        judge::whole(settings, &reply)?;
        Ok(reply)
    }
}

/// Shows no more of the URL than its origin.
impl fmt::Debug for HttpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = self.base.origin();
        f.debug_tuple("HttpClient").field(&origin).finish()
    }
}
