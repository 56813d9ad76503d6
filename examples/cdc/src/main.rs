//! Mirrors PostgreSQL tables in OpenSearch or Elasticsearch, from Debezium's change events.
//!
//! `SEARCH_URL` is the server, such as `https://user:password@search.example.com:9200`. The table
//! `orders` goes to the index `cdc-orders`, which you read through the alias `orders`. See
//! docs/cdc.md.

use udsink::{BoxError, Server, cdc, sinks::OpenSearch};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let _telemetry = udsink::telemetry::init()?;
    let sink = cdc::indexes(OpenSearch::from_env("SEARCH_URL"), "cdc-")?;
    Server::new(sink.name("cdc")).start().await
}
