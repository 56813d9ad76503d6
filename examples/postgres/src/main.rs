//! Upserts JSON orders into PostgreSQL, a batch at a time, and confirms each to the on-success sink.
//!
//! `DATABASE_URL` names the database. README.md has the rest.

mod columns;
mod connect;
mod errors;
mod pool;
mod settings;
mod table;
mod tls;

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use udsink::connector::describe;
use udsink::{Batch, BoxError, Datum, Item, Message, Poison, Server, convert};

use crate::table::{Row, Table};
use crate::{connect::Connector, pool::Pool, settings::Settings};

/// Each call uses one connection, so this is also the most that a replica opens.
const CALLS_AT_ONCE: usize = 8;

#[derive(Deserialize)]
struct Order {
    id: String,
    customer: String,
    cents: i64,
}

fn row(datum: &Datum) -> Result<Row, BoxError> {
    let order: Order = convert::json(datum)?;
    let no_time = || Poison::new("the message has no event time").kind("no_event_time");
    Ok(Row {
        id: order.id,
        customer: order.customer,
        cents: order.cents,
        event_time: datum.event_time().ok_or_else(no_time)?,
    })
}

/// Reports a wrong password, address or column before the first order comes. That is no reason to
/// exit, because the database may only be starting.
async fn check(table: &Table) {
    let error = match tokio::time::timeout(Duration::from_secs(5), table.check()).await {
        Ok(Ok(())) => return,
        Ok(Err(error)) => describe(&*error),
        Err(_) => "it does not answer".into(),
    };
    tracing::warn!(error, "the database is not ready, so orders will wait");
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let _telemetry = udsink::telemetry::init()?;
    let connector = Connector::new(Settings::from_env()?)?;
    let table = Arc::new(Table::new(Pool::new(connector)));
    check(&table).await;

    let sink = udsink::batch(row, async move |rows: Batch<Row>| {
        table.write(rows.iter().map(|row| &row.value)).await?;
        Ok(rows.reply(|row| Message::new(row.id.clone().into_bytes())))
    })
    .order_by(|row: &Item<Row>| Some(row.value.id.clone()))
    // Half of the engine's usual batch, so that the server works on two statements at once.
    .chunks(250, 4 << 20)
    .adaptive_concurrency(CALLS_AT_ONCE)
    .timeout(Duration::from_secs(10));
    Server::new(sink).start().await
}
