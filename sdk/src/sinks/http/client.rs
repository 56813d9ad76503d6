//! Makes one request, through its redirects, and says what became of its messages.

use std::borrow::Cow;
use std::io;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderValue, Request};
use reqwest::{Response, redirect};
use tokio::time::{Instant, timeout_at};

use super::body;
use super::exchange::{BODY_LEN, Exchange};
use super::reply::{HttpReply, Verdict};
use super::settings::{Results, Settings};
use crate::connector::{describe, trace_headers};
use crate::{BoxError, Datum, Throttled};

const REDIRECTS: usize = 5;
/// The limit on a body that the user's code needs whole.
const WHOLE_BODY_LEN: usize = 16 << 20;

pub(super) struct Client {
    http: reqwest::Client,
    settings: Settings,
    content_type: HeaderValue,
}

impl Client {
    pub(super) fn new(mut settings: Settings, content_type: &'static str) -> reqwest::Result<Self> {
        // reqwest would turn a POST into a GET, whose success stores nothing, and would take
        // headers such as an API key to another origin.
        let http = reqwest::Client::builder()
            .use_rustls_tls()
            .redirect(redirect::Policy::none())
            .user_agent(concat!("udsink/", env!("CARGO_PKG_VERSION")))
            .build()?;
        let chosen = settings.headers.remove(CONTENT_TYPE);
        Ok(Self {
            http,
            settings,
            content_type: chosen.unwrap_or(HeaderValue::from_static(content_type)),
        })
    }

    /// The headers that describe these messages. They hold no secret.
    pub(super) fn describe<'a>(
        &self,
        mut datums: impl ExactSizeIterator<Item = &'a Datum> + Clone,
    ) -> Result<HeaderMap, BoxError> {
        let key = body::idempotency_key(datums.clone(), self.settings.identity.as_deref());
        let parent = datums.clone().find(|datum| datum.is_sampled());
        let mut headers = (parent.or(datums.next()).map(trace_headers)).unwrap_or_default();
        headers.insert("idempotency-key", key.try_into()?);
        headers.insert(CONTENT_TYPE, self.content_type.clone());
        if self.settings.is_gzipped {
            headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        Ok(headers)
    }

    /// Sends a body that holds `len` messages, and gives that many results.
    pub(super) async fn send(
        &self,
        headers: HeaderMap,
        mut body: Bytes,
        len: usize,
    ) -> Result<Results, BoxError> {
        let settings = &self.settings;
        if settings.is_gzipped {
            body = body::gzip(body).await?;
        }
        let mut exchange = Exchange {
            url: Cow::Borrowed(&settings.url),
            has_left_origin: false,
            secrets: Cow::Borrowed(&settings.secrets),
        };
        let deadline = Instant::now() + settings.timeout;
        let response = timeout_at(deadline, self.follow(&mut exchange, headers, body)).await;
        let mut response = response.map_err(|_| self.timed_out(&exchange))??;

        let mut reply = HttpReply {
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            body: Vec::new(),
        };
        let is_read = settings.classify.is_some() || settings.read_items.is_some();
        let needs_all = is_read && reply.status.is_success();
        let limit = if needs_all { WHOLE_BODY_LEN } else { BODY_LEN };
        // Also a body that nobody needs is read, so that the connection can be used again.
        let read = timeout_at(deadline, read(response, &mut reply.body, limit)).await;
        if needs_all {
            read.map_err(|_| self.timed_out(&exchange))??;
        }
        self.judge(&exchange, &reply, len)
    }

    async fn follow(
        &self,
        exchange: &mut Exchange<'_>,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response, BoxError> {
        for _ in 0..=REDIRECTS {
            let url = exchange.url.clone().into_owned();
            let mut request = reqwest::Request::new(self.settings.method.clone(), url);
            *request.headers_mut() = headers.clone();
            *request.body_mut() = Some(body.clone().into());
            if !exchange.has_left_origin {
                self.authorize(exchange, request.headers_mut(), &body)
                    .await?;
            }
            let response = self.http.execute(request).await;
            let response = response.map_err(|error| exchange.unreachable(error))?;
            let location = (response.headers().get(LOCATION))
                .filter(|_| response.status().is_redirection())
                .map(|location| String::from_utf8_lossy(location.as_bytes()));
            match location {
                Some(location) => exchange.redirect(response.status(), &location)?,
                None => return Ok(response),
            }
            // Frees the connection. The status has said all that matters.
            drop(read(response, &mut Vec::new(), BODY_LEN).await);
        }
        let last = exchange.show(&exchange.url);
        Err(format!("there were more than {REDIRECTS} redirects, the last to {last}").into())
    }

    /// Adds the user's headers. Any of them may be a credential.
    async fn authorize(
        &self,
        exchange: &mut Exchange<'_>,
        headers: &mut HeaderMap,
        body: &Bytes,
    ) -> Result<(), BoxError> {
        headers.extend(self.settings.headers.clone());
        let Some(authorize) = &self.settings.authorize else {
            return Ok(());
        };
        let mut request = Request::new(body.clone());
        *request.method_mut() = self.settings.method.clone();
        *request.uri_mut() = exchange.url.as_str().parse()?;
        *request.headers_mut() = headers.clone();
        let mut made = authorize(request).await.map_err(|error| {
            let cause = exchange.secrets.hide(&describe(&*error));
            format!("cannot authorize the request: {cause}")
        })?;
        for value in made.values_mut() {
            value.set_sensitive(true);
            exchange.secrets.to_mut().add_header(value.as_bytes());
        }
        headers.extend(made);
        Ok(())
    }

    fn judge(
        &self,
        exchange: &Exchange,
        reply: &HttpReply,
        len: usize,
    ) -> Result<Results, BoxError> {
        let verdict = match &self.settings.classify {
            Some(classify) => classify(reply),
            None => Verdict::of(reply.status.as_u16()),
        };
        if verdict != Verdict::Stored {
            let reason = exchange.answered(reply);
            match reply.retry_after().filter(|_| verdict != Verdict::Poison) {
                Some(wait) => return Err(Throttled::new(reason).retry_after(wait).into()),
                None => verdict.because(reason)?,
            }
        }
        let Some(read_items) = &self.settings.read_items else {
            return Ok((0..len).map(|_| Ok(())).collect());
        };
        let unread = |cause: &str| format!("{cause}; {}", exchange.answered(reply)).into();
        let hide = |result: Result<(), _>| result.map_err(|error| exchange.secrets.hide_in(error));
        match read_items(reply) {
            Ok(items) if items.len() == len => Ok(items.into_iter().map(hide).collect()),
            Ok(items) => {
                let items = items.len();
                Err(unread(&format!(
                    "the reply has {items} items for {len} messages"
                )))
            }
            Err(error) => Err(unread(&exchange.secrets.hide(&describe(&*error)))),
        }
    }

    /// The driver takes this kind of error for a sign of overload.
    fn timed_out(&self, exchange: &Exchange) -> io::Error {
        let (origin, timeout) = (exchange.origin(), self.settings.timeout);
        let text = format!("the request to {origin} timed out after {timeout:?}");
        io::Error::new(io::ErrorKind::TimedOut, text)
    }
}

/// Keeps what it has read, also when it fails or is cancelled.
async fn read(mut response: Response, body: &mut Vec<u8>, limit: usize) -> Result<(), String> {
    let broken =
        |error: reqwest::Error| format!("the reply broke off: {}", describe(&error.without_url()));
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        let room = limit - body.len();
        body.extend_from_slice(&chunk[..chunk.len().min(room)]);
        if chunk.len() > room {
            let mib = limit >> 20;
            return Err(format!("the reply is over {mib} MiB: send smaller chunks"));
        }
    }
    Ok(())
}
