use std::borrow::Cow;
use std::time::Duration;

use reqwest::Url;
use tower::util::BoxCloneService;
use udsink_core::adapter::BatchSink;
use udsink_core::connector::SetupError;
use udsink_core::{Batch, BoxError, Datum, Item};

use super::action::{self, BulkAction};
use super::reply;
use crate::builder::Http;
use crate::reply::HttpReply;
use crate::settings::Results;

/// Half of the engine's default batch, so that the server has two requests to work on.
const CHUNK_LEN: usize = 250;
const CHUNK_BYTES: usize = 1_000_000;
const MAX_REQUESTS: usize = 16;
/// How long the server may wait for a shard. By itself it would wait a minute.
const LONGEST_SHARD_WAIT: Duration = Duration::from_secs(5);
/// No index can have this name, because of the space.
const DEFAULT_PARTITION: &str = "the URL's index";
const REPLY_FIELDS: &str = "error,items.*._index,items.*._id,items.*.status,items.*.result,\
                            items.*.failure_store,items.*.error";

type Post = BoxCloneService<Batch<BulkAction>, Results, BoxError>;

/// Builds a sink that writes to OpenSearch or Elasticsearch, through their `_bulk` API.
///
/// A closure turns each message into a [`BulkAction`]:
///
/// ```no_run
/// use udsink::sinks::{BulkAction, OpenSearch};
/// use udsink::{BoxError, Server, convert};
///
/// #[derive(serde::Deserialize)]
/// struct Product {
///     sku: String,
///     revision: u64,
/// }
///
/// #[tokio::main]
/// async fn main() -> Result<(), BoxError> {
///     let sink = OpenSearch::new("http://search:9200/products").actions(|datum| {
///         let Product { sku, revision } = convert::json(datum)?;
///         Ok(BulkAction::index(datum.value()).id(sku).version(revision))
///     })?;
///     Server::new(sink).start().await
/// }
/// ```
///
/// It is tested against OpenSearch 3.5. It has not been run against Elasticsearch.
///
/// # What the server's answers mean
///
/// | The server says | The message |
/// |---|---|
/// | written; or it has a higher version; or the id to create exists; or the id to delete does not | is acknowledged |
/// | an ingest pipeline dropped it | is acknowledged, and counted as [skipped](udsink_core::Skip) |
/// | the document does not fit the mapping | is [poison](udsink_core::Poison) of the kind `mapping` |
/// | it is short of memory, or the write queue is full | is sent again, and the sink slows down |
/// | the index is closed, blocked or missing, or the URL is wrong | waits until that is put right |
/// | anything else | is sent again. It is [suspected](udsink_core::Poison::suspected) poison |
///
/// Each index is a [partition](udsink_core::adapter::Adapter::partition_by), with its own limit and breaker. The
/// server's reasons can quote a document, so logs get only the type of an error.
///
/// # Credentials, compression and TLS
///
/// A user and a password can be in the URL. For anything else, start from an [`Http`]. This sink
/// replaces its `classify` and `read_items`.
///
/// ```
/// use udsink::sinks::{BulkAction, Http, OpenSearch};
///
/// # let key = "secret";
/// let http = Http::new("https://search.example.com/logs")
///     .header("Authorization", format!("ApiKey {key}"))
///     .gzip();
/// let sink = OpenSearch::from(http).actions(|datum| Ok(BulkAction::create(datum.value())))?;
/// # Ok::<(), udsink::BoxError>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct OpenSearch(pub(super) Http);

impl OpenSearch {
    /// Writes to the server at this URL.
    ///
    /// The path may name the index for actions that name none, and may end in `/_bulk`. A query,
    /// such as `?pipeline=enrich`, is sent with every request. Its `filter_path` and `format` are
    /// ignored, because the sink has to read the reply. Unless it has a `timeout`, the sink adds
    /// one, so that the server reports a missing shard before the request times out.
    pub fn new(url: impl AsRef<str>) -> Self {
        Self(Http::new(url))
    }

    /// Like [`new`](Self::new), with the URL in an environment variable, which an error then names.
    pub fn from_env(variable: &str) -> Self {
        Self(Http::from_env(variable))
    }

    /// Makes the sink, or returns any mistake made on the way.
    ///
    /// `action` is a [converter](udsink_core::convert::Convert): its error makes the message poison, and
    /// [`Skip`](udsink_core::Skip) acknowledges a message that needs no write.
    ///
    /// A request has up to 250 messages and 1 MB of values, and up to 16 go at once. The methods
    /// of [`BatchSink`] change that.
    pub fn actions(
        self,
        action: impl Fn(&Datum) -> Result<BulkAction, BoxError> + Send + Sync + 'static,
    ) -> Result<BatchSink<BulkAction, Post>, SetupError> {
        let convert = move |datum: &Datum| {
            let mut action = action(datum)?;
            action.complete(datum)?;
            Ok::<_, BoxError>(action)
        };
        let index = |item: &Item<BulkAction>| match &item.value.index {
            Some(index) => Cow::Owned(index.clone()),
            None => Cow::Borrowed(DEFAULT_PARTITION),
        };
        let http = self.0.with(|settings| {
            let timeout = settings.timeout;
            let edit = move |url: &mut Url| point_at_bulk(url, timeout);
            settings.route.edit(Box::new(edit));
        });
        let sink = http
            .header("Content-Type", "application/x-ndjson")
            .no_idempotency_key()
            .classify(reply::classify)
            .read_items(read_items)
            .batch(convert, action::body)?;
        Ok(sink
            .partition_by(index)
            .order_by(|item: &Item<BulkAction>| item.value.shared_id().map(str::to_owned))
            .chunks(CHUNK_LEN, CHUNK_BYTES)
            .adaptive_concurrency(MAX_REQUESTS))
    }
}

impl From<Http> for OpenSearch {
    fn from(http: Http) -> Self {
        Self(http)
    }
}

fn read_items(reply: &HttpReply) -> Result<Results, BoxError> {
    let results = reply::read(reply)?.into_iter();
    Ok(results.map(|result| result.map(drop)).collect())
}

/// Keeps the user's query, except for the parameters that would make the reply unreadable.
/// `timeout` is the request's own.
pub(super) fn point_at_bulk(url: &mut Url, timeout: Duration) {
    let path = format!("{}/_bulk", without_bulk(url));
    url.set_path(&path);

    let mut pairs = Vec::new();
    for pair in url.query().unwrap_or_default().split('&') {
        if !matches!(pair.split('=').next(), Some("" | "filter_path" | "format")) {
            pairs.push(pair.to_owned());
        }
    }
    pairs.push(format!("filter_path={REPLY_FIELDS}"));
    if url.query_pairs().all(|(name, _)| name != "timeout") {
        // The server may wait twice: for a new index, and then for its shards.
        let wait = LONGEST_SHARD_WAIT.min(timeout / 3);
        pairs.push(format!("timeout={}ms", wait.as_millis()));
    }
    url.set_query(Some(&pairs.join("&")));
}

/// The URL's path up to its index, if it has one.
pub(super) fn without_bulk(url: &Url) -> &str {
    let path = url.path().trim_end_matches('/');
    path.strip_suffix("/_bulk").unwrap_or(path)
}
