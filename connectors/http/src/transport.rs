//! Makes one request, with its credentials and through its redirects.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use reqwest::{Response, Url, redirect};
use udsink_core::connector::{SetupError, describe, trace_headers};
use udsink_core::{BoxError, Datum};

use crate::download::Downloads;
use crate::not_sent::NotSent;
use crate::refusal::may_be_json;
use crate::reply::{HttpReply, Sent};
use crate::route::{Route, Target};
use crate::settings::{Settings, mistake};
use crate::token::TokenCache;
use crate::{body, report, tls};

pub(crate) const JSON: &str = "application/json";
const REDIRECTS: usize = 5;
const LONGEST_CONNECT: Duration = Duration::from_secs(10);

pub(crate) struct Transport {
    pub(crate) settings: Settings,
    http: reqwest::Client,
    connect_timeout: Duration,
    content_type: HeaderValue,
    token: Option<Arc<TokenCache>>,
    downloads: Downloads,
}

/// One request, as it stands after the redirects so far.
struct Exchange {
    method: Method,
    /// Its secrets include those of every header that has been sent.
    target: Target,
    /// The headers that describe the body and its messages. They hold no secret.
    headers: HeaderMap,
    body: Option<Bytes>,
    /// Whether a redirect has ever led to another origin.
    has_left_origin: bool,
}

impl Transport {
    /// `content_type` is used unless the user has set one.
    pub(crate) fn new(
        mut settings: Settings,
        content_type: &'static str,
    ) -> Result<Arc<Self>, SetupError> {
        settings.check()?;
        // The host's addresses share this time, so a dead one leaves time for the next.
        let connect_timeout = LONGEST_CONNECT.min(settings.timeout / 2);
        // reqwest would turn a POST into a GET, whose success stores nothing, and would take
        // headers such as an API key to another origin.
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls::config()?)
            .redirect(redirect::Policy::none())
            .connect_timeout(connect_timeout)
            // When a request times out, the idle connections may be dead too. By then they have
            // expired, so they do not cost one time-out each.
            .pool_idle_timeout(settings.timeout)
            .user_agent(concat!("udsink/", env!("CARGO_PKG_VERSION")))
            .build()
            .map_err(|error| mistake("set up the HTTP client", describe(&error)))?;
        let chosen = settings.headers.remove(CONTENT_TYPE);
        let fetch = settings.fetch_token.take();
        Ok(Arc::new(Self {
            http,
            connect_timeout,
            content_type: chosen.unwrap_or(HeaderValue::from_static(content_type)),
            token: fetch.map(|fetch| TokenCache::new(fetch, settings.timeout)),
            downloads: Downloads::new(),
            settings,
        }))
    }

    /// Sends the body that holds these messages to their URL. The reply may have any status.
    pub(crate) async fn post(&self, sent: Sent, body: Bytes) -> Result<HttpReply, BoxError> {
        let target = self.settings.route.target(&sent.datums).await?;
        let method = self.settings.method.clone();
        self.send(method, target, sent, Some(body)).await
    }

    /// Makes a request, and reads as much of the reply as is needed to judge it.
    pub(crate) async fn send(
        &self,
        method: Method,
        target: Target,
        sent: Sent,
        body: Option<Bytes>,
    ) -> Result<HttpReply, BoxError> {
        let settings = &self.settings;
        let mut exchange = Exchange {
            method,
            target,
            headers: self.describe(&sent.datums)?,
            body: None,
            has_left_origin: false,
        };
        if let Some(body) = body {
            exchange.body = Some(self.encode(body, &mut exchange.headers).await?);
        }
        let mut response = self.follow(&mut exchange).await?;
        let status = response.status();
        let headers = std::mem::take(response.headers_mut());

        let is_for_user = settings.has_reader || settings.classify.is_some();
        let may_refuse = |start: &[u8]| status != StatusCode::CREATED && may_be_json(start);
        let is_needed = |start: &[u8]| status.is_success() && (is_for_user || may_refuse(start));
        let download = self.downloads.read(response, is_needed).await;
        let body = download.map_err(|why| report::unread(&exchange.target, status, &sent, why))?;
        Ok(HttpReply {
            redirect_note: self.redirect_note(&exchange, status, &headers),
            status,
            headers,
            body,
            sent,
            target: exchange.target,
            has_reader: settings.has_reader,
            is_url_from_message: settings.route.depends_on_the_message(),
        })
    }

    /// The headers that describe these messages.
    fn describe(&self, datums: &[Datum]) -> Result<HeaderMap, BoxError> {
        let sampled = datums.iter().find(|datum| datum.is_sampled());
        let Some(parent) = sampled.or(datums.first()) else {
            return Ok(HeaderMap::new());
        };
        let mut headers = trace_headers(parent);
        if let Some(own_key) = &self.settings.idempotency_key {
            let key = body::idempotency_key(datums, own_key);
            headers.insert("idempotency-key", key.try_into()?);
        }
        Ok(headers)
    }

    /// Gives the body as it is sent, and adds the headers that describe it.
    async fn encode(&self, body: Bytes, headers: &mut HeaderMap) -> Result<Bytes, BoxError> {
        headers.insert(CONTENT_TYPE, self.content_type.clone());
        if !self.settings.is_gzipped {
            return Ok(body);
        }
        headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        Ok(body::gzip(body).await?)
    }

    /// Makes the request, through the redirects that the user allows.
    async fn follow(&self, exchange: &mut Exchange) -> Result<Response, BoxError> {
        for _ in 0..=REDIRECTS {
            let response = self.request_with_token(exchange).await?;
            let url = &exchange.target.url;
            let status = response.status();
            let Some(next) = location(url, status, response.headers()) else {
                return Ok(response);
            };
            if self.refusal_to_follow(url, status, &next).is_some() {
                return Ok(response);
            }
            exchange.has_left_origin |= next.origin() != url.origin();
            exchange.target.url = next;
            self.discard(response).await;
        }
        let last = report::show(&exchange.target, &exchange.target.url);
        Err(format!("there were more than {REDIRECTS} redirects, the last to {last}").into())
    }

    /// Why this redirect is not followed, and what to do about that.
    fn refusal_to_follow(&self, from: &Url, status: StatusCode, to: &Url) -> Option<&'static str> {
        if from.scheme() == "https" && to.scheme() == "http" {
            Some(", which has no TLS")
        } else if !matches!(status.as_u16(), 307 | 308) {
            Some(" that would drop the body: if that is the right URL, use it")
        } else if !self.settings.follows_redirects {
            Some(": if that is the right URL, use it, or call `follow_redirects`")
        } else {
            None
        }
    }

    /// What an error should say about redirects, after the status.
    fn redirect_note(
        &self,
        exchange: &Exchange,
        status: StatusCode,
        headers: &HeaderMap,
    ) -> String {
        let target = &exchange.target;
        if let Some(next) = location(&target.url, status, headers) {
            let why = self.refusal_to_follow(&target.url, status, &next);
            let shown = report::show(target, &next);
            format!(", a redirect to {shown}{}", why.unwrap_or_default())
        } else if exchange.has_left_origin {
            " after a redirect, which credentials do not follow".into()
        } else {
            String::new()
        }
    }

    /// Makes the request, and once more with a new token if the server refuses the cached one.
    async fn request_with_token(&self, exchange: &mut Exchange) -> Result<Response, BoxError> {
        let needs_token = !exchange.has_left_origin && !self.is_tenant_signed_in(&exchange.target);
        let Some(cache) = self.token.as_ref().filter(|_| needs_token) else {
            return self.request(exchange, None).await;
        };
        let token = cache.header(None).await?;
        let response = self.request(exchange, Some(&token)).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let renewed = cache.header(Some(&token)).await?;
        if renewed == token {
            return Ok(response);
        }
        self.discard(response).await;
        self.request(exchange, Some(&renewed)).await
    }

    /// Whether a tenant's URL has credentials, which then take the place of the sink's.
    fn is_tenant_signed_in(&self, target: &Target) -> bool {
        matches!(self.settings.route, Route::LookedUp { .. }) && target.authorization.is_some()
    }

    async fn request(
        &self,
        exchange: &mut Exchange,
        token: Option<&HeaderValue>,
    ) -> Result<Response, BoxError> {
        let url = exchange.target.url.clone();
        let mut request = reqwest::Request::new(exchange.method.clone(), url);
        *request.body_mut() = exchange.body.clone().map(Into::into);
        *request.headers_mut() = exchange.headers.clone();
        if !exchange.has_left_origin {
            let credentials = self.credentials(exchange, token).await?;
            request.headers_mut().extend(credentials);
        }
        let response = self.http.execute(request).await;
        response.map_err(|error| report::unreachable(&exchange.target, error, self.connect_timeout))
    }

    /// The user's headers. Any of them may be a credential.
    async fn credentials(
        &self,
        exchange: &mut Exchange,
        token: Option<&HeaderValue>,
    ) -> Result<HeaderMap, BoxError> {
        let target = &mut exchange.target;
        let mut headers = self.settings.headers.clone();
        if let Some(authorization) = &target.authorization
            && (self.is_tenant_signed_in(target) || !headers.contains_key(AUTHORIZATION))
        {
            headers.insert(AUTHORIZATION, authorization.try_into()?);
        }
        if let Some(token) = token {
            headers.insert(AUTHORIZATION, token.clone());
        }
        target.secrets.extend(&self.settings.secrets);
        target.secrets.add_headers(&mut headers);
        if let Some(authorize) = &self.settings.authorize {
            let mut request = Request::new(exchange.body.clone().unwrap_or_default());
            *request.method_mut() = exchange.method.clone();
            *request.uri_mut() = target.url.as_str().parse()?;
            *request.headers_mut() = exchange.headers.clone();
            request.headers_mut().extend(headers.clone());
            let mut made = authorize(request).await.map_err(|error| {
                let cause = target.secrets.hide(&describe(&*error));
                NotSent::new(format!("cannot authorize the request: {cause}"), &error)
            })?;
            target.secrets.add_headers(&mut made);
            headers.extend(made);
        }
        Ok(headers)
    }

    /// Frees the connection of a reply whose status has said all that matters.
    async fn discard(&self, response: Response) {
        drop(self.downloads.read(response, |_| false).await);
    }
}

/// Where a redirect leads, if that is a web address.
fn location(from: &Url, status: StatusCode, headers: &HeaderMap) -> Option<Url> {
    if !status.is_redirection() {
        return None;
    }
    let location = String::from_utf8_lossy(headers.get(LOCATION)?.as_bytes());
    let mut url = from.join(&location).ok()?;
    url.set_fragment(None);
    matches!(url.scheme(), "http" | "https").then_some(url)
}
