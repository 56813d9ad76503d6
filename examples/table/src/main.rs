//! Writes JSON objects to the PostgreSQL table that `TABLE` names, each field to its column.
//!
//! `DATABASE_URL` names the database. README.md has the other variables.

use udsink::sinks::{Postgres, PostgresTable};
use udsink::stages::Avro;
use udsink::{BoxError, Server};

fn main() -> Result<(), BoxError> {
    udsink::run(async {
        let _telemetry = udsink::telemetry::init()?;
        let sink = Avro::if_set("SCHEMA_REGISTRY_URL", table()?.json()?)?;
        Server::new(sink).start().await
    })
}

fn table() -> Result<PostgresTable, BoxError> {
    let name = variable("TABLE").ok_or("set TABLE to the table's name, such as public.events")?;
    let mut table = Postgres::from_env("DATABASE_URL").table(name);
    if let Some(columns) = variable("KEY_COLUMNS") {
        table = table.key(columns.split(',').map(str::trim));
    }
    if let Some(column) = variable("VERSION_COLUMN") {
        table = table.version(column);
    }
    if is_on("KEEP_FIRST")? {
        table = table.keep_first();
    }
    if is_on("IGNORE_UNKNOWN_FIELDS")? {
        table = table.ignore_unknown_fields();
    }
    Ok(table)
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?.trim().to_owned();
    (!value.is_empty()).then_some(value)
}

fn is_on(name: &str) -> Result<bool, String> {
    let Some(value) = variable(name) else {
        return Ok(false);
    };
    let is_on = value.parse();
    is_on.map_err(|_| format!("{name} must be true or false, not {value:?}"))
}
