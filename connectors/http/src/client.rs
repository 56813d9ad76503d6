//! Makes one request, and says what became of its messages.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use reqwest::{Response, Url, redirect};

use super::download::Downloads;
use super::reply::{HttpReply, Sent, may_be_json_object};
use super::route::Target;
use super::settings::{Results, Settings};
use super::token::TokenCache;
use super::{body, report};
use udsink_core::connector::{describe, trace_headers};
use udsink_core::{BoxError, Datum};

const REDIRECTS: usize = 5;
const LONGEST_CONNECT: Duration = Duration::from_secs(10);

pub(super) struct Client {
    pub(super) settings: Settings,
    http: reqwest::Client,
    connect_timeout: Duration,
    content_type: HeaderValue,
    token: Option<Arc<TokenCache>>,
    downloads: Downloads,
}

/// One request, as it stands after the redirects so far.
struct Exchange {
    /// Its secrets include those of every header that has been sent.
    target: Target,
    /// The headers that describe the messages. They hold no secret.
    headers: HeaderMap,
    body: Bytes,
    /// Whether a redirect has ever led to another origin.
    has_left_origin: bool,
}

impl Client {
    pub(super) fn new(mut settings: Settings, content_type: &'static str) -> reqwest::Result<Self> {
        // The host's addresses share this time, so a dead one leaves time for the next.
        let connect_timeout = (settings.timeout / 2).min(LONGEST_CONNECT);
        // reqwest would turn a POST into a GET, whose success stores nothing, and would take
        // headers such as an API key to another origin.
        let http = reqwest::Client::builder()
            .use_rustls_tls()
            .redirect(redirect::Policy::none())
            .connect_timeout(connect_timeout)
            // When a request times out, the idle connections may be dead too. By then they have
            // expired, so they do not cost one time-out each.
            .pool_idle_timeout(settings.timeout)
            .user_agent(concat!("udsink/", env!("CARGO_PKG_VERSION")))
            .build()?;
        let chosen = settings.headers.remove(CONTENT_TYPE);
        let fetch = settings.fetch_token.take();
        Ok(Self {
            http,
            connect_timeout,
            content_type: chosen.unwrap_or(HeaderValue::from_static(content_type)),
            token: fetch.map(|fetch| TokenCache::new(fetch, settings.timeout)),
            downloads: Downloads::new(),
            settings,
        })
    }

    /// Sends the body that holds these messages, and gives a result for each.
    pub(super) async fn send(&self, sent: Sent, body: Bytes) -> Result<Results, BoxError> {
        let settings = &self.settings;
        let mut exchange = Exchange {
            target: settings.route.target(&sent.datums).await?,
            headers: self.describe(&sent.datums)?,
            body: match settings.is_gzipped {
                true => body::gzip(body).await?,
                false => body,
            },
            has_left_origin: false,
        };
        let mut response = self.follow(&mut exchange).await?;

        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let is_for_user = settings.classify.is_some() || settings.read_items.is_some();
        let is_needed =
            |start: &[u8]| status.is_success() && (is_for_user || may_be_json_object(start));
        let (body, _room) = (self.downloads.read(response, is_needed).await).map_err(|cause| {
            format!(
                "{} answered {status}, but {cause}",
                exchange.target.origin()
            )
        })?;
        let reply = HttpReply {
            status,
            headers,
            body,
            sent,
            has_item_reader: settings.read_items.is_some(),
        };
        self.judge(&exchange, &reply)
    }

    fn describe(&self, datums: &[Datum]) -> Result<HeaderMap, BoxError> {
        let parent = datums.iter().find(|datum| datum.is_sampled());
        let mut headers = (parent.or(datums.first()).map(trace_headers)).unwrap_or_default();
        if let Some(identity) = &self.settings.identity {
            let key = body::idempotency_key(datums, identity);
            headers.insert("idempotency-key", key.try_into()?);
        }
        headers.insert(CONTENT_TYPE, self.content_type.clone());
        if self.settings.is_gzipped {
            headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        Ok(headers)
    }

    /// Makes the request, through the redirects that the user allows.
    async fn follow(&self, exchange: &mut Exchange) -> Result<Response, BoxError> {
        for _ in 0..=REDIRECTS {
            let response = self.request_with_token(exchange).await?;
            let (status, url) = (response.status(), &exchange.target.url);
            let Some(next) = location(url, status, response.headers())
                .filter(|next| self.refusal_to_follow(url, status, next).is_none())
            else {
                return Ok(response);
            };
            exchange.has_left_origin |= next.origin() != url.origin();
            exchange.target.url = next;
            self.discard(response).await;
        }
        let last = report::show(&exchange.target, &exchange.target.url);
        Err(format!("there were more than {REDIRECTS} redirects, the last to {last}").into())
    }

    /// Why this redirect is not followed, and what to do about that.
    fn refusal_to_follow(&self, from: &Url, status: StatusCode, to: &Url) -> Option<&'static str> {
        if (from.scheme(), to.scheme()) == ("https", "http") {
            Some(", which has no TLS")
        } else if !matches!(status.as_u16(), 307 | 308) {
            Some(" that would drop the body: if that is the right URL, use it")
        } else if !self.settings.follows_redirects {
            Some(": if that is the right URL, use it, or call `follow_redirects`")
        } else {
            None
        }
    }

    /// Makes the request, and once more with a new token if the server refuses the cached one.
    async fn request_with_token(&self, exchange: &mut Exchange) -> Result<Response, BoxError> {
        let Some(cache) = self.token.as_ref().filter(|_| !exchange.has_left_origin) else {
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

    async fn request(
        &self,
        exchange: &mut Exchange,
        token: Option<&HeaderValue>,
    ) -> Result<Response, BoxError> {
        let url = exchange.target.url.clone();
        let mut request = reqwest::Request::new(self.settings.method.clone(), url);
        *request.body_mut() = Some(exchange.body.clone().into());
        *request.headers_mut() = exchange.headers.clone();
        if !exchange.has_left_origin {
            (request.headers_mut()).extend(self.credentials(exchange, token).await?);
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
        let (settings, target) = (&self.settings, &mut exchange.target);
        let mut headers = HeaderMap::new();
        if let Some(authorization) = &target.authorization {
            headers.insert(AUTHORIZATION, authorization.try_into()?);
        }
        headers.extend(settings.headers.clone());
        if let Some(token) = token {
            headers.insert(AUTHORIZATION, token.clone());
        }
        target.secrets.extend(&settings.secrets);
        target.secrets.add_headers(&mut headers);
        if let Some(authorize) = &settings.authorize {
            let mut request = Request::new(exchange.body.clone());
            *request.method_mut() = settings.method.clone();
            *request.uri_mut() = target.url.as_str().parse()?;
            *request.headers_mut() = exchange.headers.clone();
            request.headers_mut().extend(headers.clone());
            let mut made = authorize(request).await.map_err(|error| {
                let cause = target.secrets.hide(&describe(&*error));
                format!("cannot authorize the request: {cause}")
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

    fn judge(&self, exchange: &Exchange, reply: &HttpReply) -> Result<Results, BoxError> {
        let (target, len) = (&exchange.target, reply.datums().len());
        let result = match &self.settings.classify {
            Some(classify) => classify(reply),
            None => reply.verdict().into(),
        };
        result
            .map_err(|error| report::of_reply(target, reply, &self.note(exchange, reply), error))?;

        let Some(read_items) = &self.settings.read_items else {
            return Ok((0..len).map(|_| Ok(())).collect());
        };
        let unread = |note: &str, error| report::of_reply(target, reply, note, error);
        let items =
            read_items(reply).map_err(|error| unread(", but `read_items` failed", error))?;
        if items.len() != len {
            let note = format!(
                ", but the reply has {} items for {len} messages",
                items.len()
            );
            return Err(unread(&note, "".into()));
        }
        let restate = |item: Result<(), _>| item.map_err(|error| report::of_item(target, error));
        Ok(items.into_iter().map(restate).collect())
    }

    /// What the status alone does not say about a refusal.
    fn note(&self, exchange: &Exchange, reply: &HttpReply) -> String {
        let (target, status) = (&exchange.target, reply.status);
        if let Some(next) = location(&target.url, status, &reply.headers) {
            let why = self.refusal_to_follow(&target.url, status, &next);
            let shown = report::show(target, &next);
            format!(", a redirect to {shown}{}", why.unwrap_or_default())
        } else if let Some(sign) = reply.sign_of_refusal() {
            format!(
                ", but {sign}: say what such a reply means with `classify`, or read a result for \
                 each message with `read_items`"
            )
        } else if exchange.has_left_origin {
            " after a redirect, which credentials do not follow".into()
        } else {
            String::new()
        }
    }
}

/// Where a redirect leads, if that is a web address.
fn location(from: &Url, status: StatusCode, headers: &HeaderMap) -> Option<Url> {
    let location = headers.get(LOCATION).filter(|_| status.is_redirection())?;
    let mut url = (from.join(&String::from_utf8_lossy(location.as_bytes()))).ok()?;
    url.set_fragment(None);
    matches!(url.scheme(), "http" | "https").then_some(url)
}
