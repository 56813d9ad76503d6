//! What the user chose.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, Method, Request};
use reqwest::Url;

use super::reply::{HttpReply, Verdict};
use super::secrets::Secrets;
use crate::{BoxError, Datum};

/// A result for each message of a request.
pub(super) type Results = Vec<Result<(), BoxError>>;

type Authorize =
    dyn Fn(Request<Bytes>) -> BoxFuture<'static, Result<HeaderMap, BoxError>> + Send + Sync;
type Classify = dyn Fn(&HttpReply) -> Verdict + Send + Sync;
type ReadItems = dyn Fn(&HttpReply) -> Result<Results, BoxError> + Send + Sync;
pub(super) type Identity = dyn Fn(&Datum) -> Option<Vec<u8>> + Send + Sync;

pub(super) struct Settings {
    /// Without its user and password, which are in `headers`.
    pub(super) url: Url,
    pub(super) method: Method,
    pub(super) headers: HeaderMap,
    pub(super) secrets: Secrets,
    pub(super) is_gzipped: bool,
    pub(super) timeout: Duration,
    pub(super) authorize: Option<Box<Authorize>>,
    pub(super) classify: Option<Box<Classify>>,
    pub(super) read_items: Option<Box<ReadItems>>,
    pub(super) identity: Option<Box<Identity>>,
}

impl Settings {
    pub(super) fn new(url: Url, secrets: Secrets) -> Self {
        Self {
            url,
            method: Method::POST,
            headers: HeaderMap::new(),
            secrets,
            is_gzipped: false,
            timeout: Duration::from_secs(10),
            authorize: None,
            classify: None,
            read_items: None,
            identity: None,
        }
    }
}
