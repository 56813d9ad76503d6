//! Mirrors PostgreSQL tables in OpenSearch or Elasticsearch, from Debezium's change events.
//!
//! `SEARCH_URL` is the server, such as `https://user:password@search.example.com:9200`. The table
//! `orders` goes to the index `cdc-orders`, which you read through the alias `orders`. If the
//! events are Avro, set `SCHEMA_REGISTRY_URL`. See docs/cdc.md.

use udsink::{BoxError, Server, cdc, sinks::OpenSearch, stages::Avro};

fn main() -> Result<(), BoxError> {
    udsink::run(async {
        let _telemetry = udsink::telemetry::init()?;
        let sink = cdc::indexes(OpenSearch::from_env("SEARCH_URL"), "cdc-")?;
        let sink = Avro::if_set("SCHEMA_REGISTRY_URL", sink.name("cdc"))?;
        Server::new(sink).start().await
    })
}
