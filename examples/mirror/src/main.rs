//! Keeps PostgreSQL tables equal to those of another database, from Debezium's change events.
//!
//! `DATABASE_URL` names the mirror. Make its tables first, for example with
//! `pg_dump --schema-only`. If the events are Avro, set `SCHEMA_REGISTRY_URL`. See docs/cdc.md.

use udsink::{BoxError, Server, sinks::Postgres, stages::Avro};

fn main() -> Result<(), BoxError> {
    udsink::run(async {
        let _telemetry = udsink::telemetry::init()?;
        let sink = Postgres::from_env("DATABASE_URL").mirror()?;
        let sink = Avro::if_set("SCHEMA_REGISTRY_URL", sink.name("mirror"))?;
        Server::new(sink).start().await
    })
}
