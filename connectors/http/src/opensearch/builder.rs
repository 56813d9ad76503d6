use std::borrow::Cow;

use tower::util::BoxCloneService;

use super::action::BulkAction;
use super::reply;
use crate::sinks::{Http, Url};
use udsink_core::adapter::BatchSink;
use udsink_core::connector::SetupError;
use udsink_core::{Batch, BoxError, Datum, Item, Retry};

/// Half of the engine's default batch, so that the server has two requests to work on.
const CHUNK_LEN: usize = 250;
const CHUNK_BYTES: usize = 1_000_000;
const MAX_REQUESTS: usize = 16;
const POISON_AFTER: u32 = 5;
/// No index can have this name, because of the space.
const DEFAULT_PARTITION: &str = "the URL's index";
const REPLY_FIELDS: &str = "error,items.*._id,items.*.status,items.*.result,items.*.error";

type Post = BoxCloneService<Batch<BulkAction>, Vec<Result<(), BoxError>>, BoxError>;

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
/// | the write queue is full | is sent again, and the sink slows down |
/// | the index is closed, blocked or missing, or the URL is wrong | waits until that is put right |
/// | anything else | is sent again. After five failures while the index stores other messages, it is poison |
///
/// Each index is a [partition](BatchSink::partition_by), with its own limit and breaker. The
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
pub struct OpenSearch(Http);

impl OpenSearch {
    /// Writes to the server at this URL.
    ///
    /// The path may name the index for actions that name none, and may end in `/_bulk`. A query,
    /// such as `?pipeline=enrich`, is sent with every request.
    pub fn new(url: impl AsRef<str>) -> Self {
        Self(Http::new(url))
    }

    /// Like [`new`](Self::new), with the URL in an environment variable, which an error then names.
    pub fn from_env(variable: &str) -> Self {
        Self(Http::from_env(variable))
    }

    /// Makes the sink, or returns any mistake made on the way.
    ///
    /// `action` is a [converter](udsink_core::convert): its error makes the message poison, and
    /// [`Skip`](udsink_core::Skip) acknowledges a message that needs no write.
    ///
    /// A request has up to 250 messages and 1 MB of values, and up to 16 go at once. The methods
    /// of [`BatchSink`] change that. If you pass it a [`Retry`] of your own, give that a
    /// [`poison_after`](Retry::poison_after) too.
    pub fn actions(
        self,
        action: impl Fn(&Datum) -> Result<BulkAction, BoxError> + Send + Sync + 'static,
    ) -> Result<BatchSink<BulkAction, Post>, SetupError> {
        let convert = move |datum: &Datum| Ok::<_, BoxError>(action(datum)?.complete(datum)?);
        let index = |item: &Item<BulkAction>| {
            (item.value.index.clone()).map_or(Cow::Borrowed(DEFAULT_PARTITION), Cow::Owned)
        };
        let sink = (self.0.map_url(point_at_bulk))
            .header("Content-Type", "application/x-ndjson")
            .no_idempotency_key()
            .classify(reply::classify)
            .read_items(reply::read_items)
            .batch(convert, body)?;
        Ok(sink
            .partition_by(index)
            .order_by(|item: &Item<BulkAction>| item.value.shared_id().map(str::to_owned))
            .chunks(CHUNK_LEN, CHUNK_BYTES)
            .adaptive_concurrency(MAX_REQUESTS)
            .retry(Retry::default().poison_after(POISON_AFTER)))
    }
}

impl From<Http> for OpenSearch {
    fn from(http: Http) -> Self {
        Self(http)
    }
}

fn body(actions: &Batch<BulkAction>) -> Result<Vec<u8>, BoxError> {
    let mut body = Vec::with_capacity(actions.values().map(BulkAction::usual_len).sum());
    (actions.values()).try_for_each(|action| action.write(&mut body))?;
    Ok(body)
}

/// Keeps the user's query, except for the parameters that would make the reply unreadable.
fn point_at_bulk(url: &mut Url) {
    let path = url.path().trim_end_matches('/');
    let path = format!("{}/_bulk", path.strip_suffix("/_bulk").unwrap_or(path));
    url.set_path(&path);

    let is_kept =
        |pair: &&str| !matches!(pair.split('=').next(), Some("" | "filter_path" | "format"));
    let filter = format!("filter_path={REPLY_FIELDS}");
    let pairs = url.query().unwrap_or_default().split('&').filter(is_kept);
    let query = Vec::from_iter(pairs.chain([&*filter])).join("&");
    url.set_query(Some(&query));
}
