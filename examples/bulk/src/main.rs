//! Stores each message, a JSON object, in an index or a data stream of OpenSearch or Elasticsearch.
//!
//! `BULK_URL` has the index, any credentials and any query, such as
//! `https://user:password@search.example.com:9200/products/_bulk?pipeline=enrich`.

use udsink::sinks::{BulkAction, OpenSearch};
use udsink::{BoxError, Server};

fn main() -> Result<(), BoxError> {
    udsink::run(serve())
}

async fn serve() -> Result<(), BoxError> {
    let _telemetry = udsink::telemetry::init()?;
    let search = OpenSearch::from_env("BULK_URL");
    let sink = search.actions(|datum| Ok(BulkAction::create(datum.value())))?;
    Server::new(sink.name("bulk")).start().await
}
