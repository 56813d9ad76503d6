//! Keeps PostgreSQL tables equal to those of another database, from Debezium's change events.
//!
//! `DATABASE_URL` names the mirror. Make its tables first, for example with
//! `pg_dump --schema-only`. See docs/cdc.md.

use udsink::{BoxError, Server, sinks::Postgres};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let _telemetry = udsink::telemetry::init()?;
    let sink = Postgres::from_env("DATABASE_URL").mirror()?;
    Server::new(sink.name("mirror")).start().await
}
