//! Mirrors PostgreSQL tables in OpenSearch or Elasticsearch, from Debezium's JSON change events.
//!
//! `SEARCH_URL` is the server, such as `https://user:password@search.example.com:9200`. A row of
//! the table `Orders` becomes the document with the row's `id` in the index `cdc-orders`. A deleted
//! row becomes `{"__deleted": true}`. See docs/opensearch.md.

mod debezium;

use udsink::{BoxError, Server, sinks::OpenSearch};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let _telemetry = udsink::telemetry::init()?;
    let sink = OpenSearch::from_env("SEARCH_URL").actions(debezium::action)?;
    Server::new(sink.name("cdc")).start().await
}
