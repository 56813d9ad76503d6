//! Upserts JSON orders into PostgreSQL, and confirms each to the on-success sink.
//!
//! `DATABASE_URL` names the database. README.md has the rest.

use serde::{Deserialize, Serialize};
use udsink::sinks::{Postgres, RowAction};
use udsink::{BoxError, Datum, Message, Poison, Server, convert};

/// It looks first, because `IF NOT EXISTS` needs the right to create tables even if this one exists.
const CREATE_TABLE: &str = "
    DO $$ BEGIN IF to_regclass('orders') IS NULL THEN
        CREATE TABLE IF NOT EXISTS orders (
            id text PRIMARY KEY,
            customer text NOT NULL,
            cents bigint NOT NULL CHECK (cents >= 0),
            event_time timestamptz NOT NULL
        );
    END IF; END $$";

#[derive(Deserialize, Serialize)]
struct Order {
    id: String,
    customer: String,
    cents: i64,
    #[serde(skip_deserializing)]
    event_time: String,
}

fn order(datum: &Datum) -> Result<RowAction, BoxError> {
    let mut order: Order = convert::json(datum)?;
    let no_time = || Poison::new("the message has no event time").kind("no_event_time");
    order.event_time = datum.event_time().ok_or_else(no_time)?.to_rfc3339();
    Ok(RowAction::write(&order)?.confirm(Message::new(order.id.into_bytes())))
}

fn main() -> Result<(), BoxError> {
    udsink::run(async {
        let _telemetry = udsink::telemetry::init()?;
        let sink = Postgres::from_env("DATABASE_URL")
            .setup(CREATE_TABLE)
            .table("orders")
            .key(["id"])
            .version("event_time")
            .actions(order)?;
        // An older engine may drop the confirmations.
        let server = Server::new(sink).with_minimum_numaflow_version("1.8.1");
        server.start().await
    })
}
