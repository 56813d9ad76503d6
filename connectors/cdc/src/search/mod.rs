//! Mirrors tables in OpenSearch or Elasticsearch.

mod document;
mod id;
mod index;
mod version;

use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use tower::util::BoxCloneService;
use udsink_core::adapter::BatchSink;
use udsink_core::connector::SetupError;
use udsink_core::{Batch, BoxError, Datum, Item, Poison};
use udsink_http::sinks::{BulkAction, OpenSearch, SearchClient, Written};

use self::index::{Index, Mapping};
use crate::{Change, Operation, OutdatedWatch};

const REMEMBERED_INDEXES: NonZeroUsize = NonZeroUsize::new(1000).unwrap();
const REMEDY: &str = "delete the indexes, and take a new snapshot";

type Handler = BoxCloneService<Batch<IndexedChange>, Vec<Result<(), BoxError>>, BoxError>;

/// A change, with the index and the id of its document. [`indexes`] makes these.
#[derive(Debug)]
pub struct IndexedChange {
    change: Change,
    /// The index's name without the prefix, which is also its alias.
    name: String,
    id: String,
}

/// A sink that keeps an index for each table, with a document for each row.
///
/// ```no_run
/// use udsink::{BoxError, Server, cdc, sinks::OpenSearch};
///
/// #[tokio::main]
/// async fn main() -> Result<(), BoxError> {
///     let sink = cdc::indexes(OpenSearch::from_env("SEARCH_URL"), "cdc-")?;
///     Server::new(sink).start().await
/// }
/// ```
///
/// With that `prefix`, the table `public.orders` goes to the index `cdc-orders`, and `north.orders`
/// to `cdc-north.orders`. A deleted row leaves the document `{"__deleted": true}`, which keeps an
/// old event from bringing it back. Read through the aliases `orders` and `north.orders`, which the
/// sink creates, and which hide such documents.
///
/// A document's id is the value of the key's one column, or else a JSON array of the key's values.
/// If the message has none of Debezium's keys, it is the row's `id`.
///
/// Beyond the [converter's](crate::change()), these changes are poison:
///
/// | Kind | Cause |
/// |---|---|
/// | `truncate` | The table was emptied |
/// | `unavailable_value` | An update lacks a large value that it did not change |
/// | `index_name` | The table's name has a character that an index's cannot have, such as a space |
/// | `id` | The row's key is not known |
pub fn indexes(
    search: OpenSearch,
    prefix: &str,
) -> Result<BatchSink<IndexedChange, Handler>, SetupError> {
    if prefix.is_empty() {
        let cause = "the prefix is empty, so an index and its alias would have the same name";
        return Err(SetupError::new("name the indexes", cause));
    }
    let writer = Arc::new(Writer {
        client: search.client()?,
        prefix: prefix.to_owned(),
        indexes: Mutex::new(LruCache::new(REMEMBERED_INDEXES)),
        watch: OutdatedWatch::new(REMEDY),
    });
    let handler = tower::service_fn(move |changes| writer.clone().write(changes));
    let sink = udsink_core::batch_service(convert, BoxCloneService::new(handler));
    Ok(sink
        .partition_by(|item| item.value.name.clone())
        .order_by(|item| Some(item.value.id.clone()))
        .chunks(250, 1_000_000)
        .adaptive_concurrency(16))
}

fn convert(datum: &Datum) -> Result<IndexedChange, Poison> {
    let change = crate::change(datum)?;
    if change.operation() == Operation::Truncate {
        let text = "the table was emptied, but its index was not: delete the old documents";
        return Err(Poison::new(text).kind("truncate"));
    }
    let name = match change.schema() {
        "public" => change.table().to_lowercase(),
        schema => format!("{schema}.{}", change.table()).to_lowercase(),
    };
    check_name(&name)?;
    let id = id::of(&change)?;
    Ok(IndexedChange { change, name, id })
}

/// The name goes into the paths of requests, where a bad one would fail for ever, or name other
/// indexes too.
fn check_name(name: &str) -> Result<(), Poison> {
    const FORBIDDEN: &str = r#"\/*?"<>| ,#:"#;

    let is_forbidden = |character: char| character.is_control() || FORBIDDEN.contains(character);
    if name.len() > 255 || name.trim_matches('.').is_empty() || name.contains(is_forbidden) {
        let text = format!(
            "no index can be named after this table: its name is too long, is only dots, or has \
             one of `{FORBIDDEN}`"
        );
        return Err(Poison::new(text).kind("index_name"));
    }
    Ok(())
}

struct Writer {
    client: SearchClient,
    prefix: String,
    indexes: Mutex<LruCache<String, Arc<Index>>>,
    watch: OutdatedWatch,
}

impl Writer {
    /// Writes changes that are all of one table.
    async fn write(
        self: Arc<Self>,
        changes: Batch<IndexedChange>,
    ) -> Result<Vec<Result<(), BoxError>>, BoxError> {
        let index = self.index(&changes.first().value.name);
        let mapping = index.mapping(&self.client).await?;

        let mut results = Vec::with_capacity(changes.len());
        let mut actions = Vec::with_capacity(changes.len());
        for item in changes.iter() {
            match action(&item.value, &index, &mapping) {
                Ok(action) => {
                    actions.push(Item::new(action, item.datum.clone()));
                    results.push(Ok(()));
                }
                Err(poison) => results.push(Err(poison.into())),
            }
        }
        let Some(actions) = Batch::new(actions) else {
            return Ok(results);
        };
        let answers = self.client.bulk(actions).await?;

        let pairs = results.iter_mut().zip(changes.values());
        let sent = pairs.filter(|(result, _)| result.is_ok());
        for ((result, indexed), answer) in sent.zip(answers) {
            match answer {
                Ok(Written::Outdated { current }) => {
                    self.watch.outdated();
                    version::check_outdated(indexed.change.position(), current, &index.name);
                }
                Ok(_) => self.watch.applied(),
                Err(error) => *result = Err(error),
            }
        }
        Ok(results)
    }

    fn index(&self, name: &str) -> Arc<Index> {
        let new = || Arc::new(Index::new(&self.prefix, name));
        self.indexes.lock().get_or_insert_ref(name, new).clone()
    }
}

fn action(indexed: &IndexedChange, index: &Index, mapping: &Mapping) -> Result<BulkAction, Poison> {
    let document = document::of(&indexed.change, mapping)?;
    let version = index.versions.of(indexed.change.position(), &index.name)?;
    Ok(BulkAction::index(document)
        .in_index(&index.name)
        .id(&indexed.id)
        .version(version))
}
