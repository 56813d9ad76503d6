//! What the user chose.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, Method, Request};
use udsink_core::connector::SetupError;
use udsink_core::{BoxError, Datum};

use crate::reply::HttpReply;
use crate::route::Route;
use crate::secrets::Secrets;
use crate::token::Fetch;

/// A result for each message of a request.
pub(crate) type Results<T = ()> = Vec<Result<T, BoxError>>;

type Authorize =
    dyn Fn(Request<Bytes>) -> BoxFuture<'static, Result<HeaderMap, BoxError>> + Send + Sync;
type Classify = dyn Fn(&HttpReply) -> Result<(), BoxError> + Send + Sync;
type ReadItems = dyn Fn(&HttpReply) -> Result<Results, BoxError> + Send + Sync;
/// Gives a message's own `Idempotency-Key`, if it has one.
pub(crate) type OwnKey = dyn Fn(&Datum) -> Option<Vec<u8>> + Send + Sync;

pub(crate) struct Settings {
    pub(crate) route: Route,
    pub(crate) method: Method,
    pub(crate) headers: HeaderMap,
    /// Those that cannot be read from the URL or the headers.
    pub(crate) secrets: Secrets,
    pub(crate) shares_credentials: bool,
    pub(crate) is_gzipped: bool,
    pub(crate) follows_redirects: bool,
    pub(crate) timeout: Duration,
    pub(crate) fetch_token: Option<Fetch>,
    pub(crate) authorize: Option<Box<Authorize>>,
    pub(crate) classify: Option<Box<Classify>>,
    pub(crate) read_items: Option<Box<ReadItems>>,
    /// Whether the user's code reads the body of a 2xx reply, and so decides what it means.
    pub(crate) has_reader: bool,
    /// `None` sends no `Idempotency-Key`.
    pub(crate) idempotency_key: Option<Box<OwnKey>>,
}

impl Settings {
    pub(crate) fn new(route: Route) -> Self {
        Self {
            route,
            method: Method::POST,
            headers: HeaderMap::new(),
            secrets: Secrets::default(),
            shares_credentials: false,
            is_gzipped: false,
            follows_redirects: false,
            timeout: Duration::from_secs(30),
            fetch_token: None,
            authorize: None,
            classify: None,
            read_items: None,
            has_reader: false,
            idempotency_key: Some(Box::new(|_| None)),
        }
    }

    /// Finds the mistakes that show only once all settings are made.
    pub(crate) fn check(&self) -> Result<(), SetupError> {
        if let Some(name) = self.route.unfilled() {
            let cause = format!(
                "it has the placeholder {{{name}}}, which this program does not fill; check its \
                 spelling, or call `fill`"
            );
            return Err(mistake("use the URL", cause));
        }
        if matches!(self.route, Route::LookedUp { .. })
            && !self.shares_credentials
            && let Some(credential) = self.credential()
        {
            let cause = format!(
                "every tenant's host would get {credential}; put each tenant's credentials in its \
                 URL, or make them with `authorize`; or, if you trust all the hosts, call \
                 `share_credentials_with_tenants`"
            );
            return Err(mistake("use `lookup`", cause));
        }
        Ok(())
    }

    /// Names something that is sent with every request, and may be a secret.
    fn credential(&self) -> Option<String> {
        if self.fetch_token.is_some() {
            return Some("the bearer token".into());
        }
        let harmless = [ACCEPT, CONTENT_TYPE, USER_AGENT];
        let name = self.headers.keys().find(|name| !harmless.contains(name))?;
        Some(format!("the header {name}"))
    }
}

pub(crate) fn mistake(action: &str, cause: String) -> SetupError {
    SetupError::new(action, io::Error::new(io::ErrorKind::InvalidInput, cause))
}
