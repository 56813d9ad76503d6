//! What the user chose.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, Method, Request};

use super::reply::HttpReply;
use super::route::Route;
use super::secrets::Secrets;
use super::token::Fetch;
use udsink_core::{BoxError, Datum};

/// A result for each message of a request.
pub(super) type Results = Vec<Result<(), BoxError>>;

type Authorize =
    dyn Fn(Request<Bytes>) -> BoxFuture<'static, Result<HeaderMap, BoxError>> + Send + Sync;
type Classify = dyn Fn(&HttpReply) -> Result<(), BoxError> + Send + Sync;
type ReadItems = dyn Fn(&HttpReply) -> Result<Results, BoxError> + Send + Sync;
pub(super) type Identity = dyn Fn(&Datum) -> Option<Vec<u8>> + Send + Sync;

pub(super) struct Settings {
    pub(super) route: Route,
    pub(super) method: Method,
    pub(super) headers: HeaderMap,
    /// Those that cannot be read from the URL or the headers.
    pub(super) secrets: Secrets,
    pub(super) is_gzipped: bool,
    pub(super) follows_redirects: bool,
    pub(super) timeout: Duration,
    pub(super) fetch_token: Option<Fetch>,
    pub(super) authorize: Option<Box<Authorize>>,
    pub(super) classify: Option<Box<Classify>>,
    pub(super) read_items: Option<Box<ReadItems>>,
    /// `None` sends no `Idempotency-Key`.
    pub(super) identity: Option<Box<Identity>>,
}

impl Settings {
    pub(super) fn new(route: Route) -> Self {
        Self {
            route,
            method: Method::POST,
            headers: HeaderMap::new(),
            secrets: Secrets::default(),
            is_gzipped: false,
            follows_redirects: false,
            timeout: Duration::from_secs(10),
            fetch_token: None,
            authorize: None,
            classify: None,
            read_items: None,
            identity: Some(Box::new(|_| None)),
        }
    }
}
