//! Upserts JSON orders into PostgreSQL, a batch at a time, and confirms each to the on-success sink.
//!
//! `DATABASE_URL` names the database. README.md has the rest.

mod pool;
mod sql;
mod table;
mod tls;

use std::{env, sync::Arc, time::Duration};

use serde::Deserialize;
use tower::timeout::TimeoutLayer;
use udsink::connector::describe;
use udsink::{Batch, BoxError, Item, Message, Retry, Server, convert};

use crate::{pool::Pool, sql::Row, table::Table};

/// The most that one replica opens.
const CONNECTIONS: usize = 8;

#[derive(Deserialize)]
struct Order {
    id: String,
    customer: String,
    cents: i64,
}

fn row(order: &Item<Order>) -> Row<'_> {
    Row {
        id: &order.value.id,
        customer: &order.value.customer,
        cents: order.value.cents,
        event_time: order.datum.event_time(),
    }
}

/// Tells of a wrong password or address before the first order comes. It is no reason to exit:
/// the database may only be starting.
async fn check(table: &Table) {
    let error = match tokio::time::timeout(Duration::from_secs(3), table.connect()).await {
        Ok(Ok(client)) => return client.release(),
        Ok(Err(error)) => describe(&*error),
        Err(_) => "it does not answer".into(),
    };
    tracing::warn!(error, "the database is not ready, so orders will wait");
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let _telemetry = udsink::telemetry::init()?;
    let url = env::var("DATABASE_URL")
        .map_err(|_| "set DATABASE_URL to postgres://USER@HOST/DATABASE")?;
    let table = Arc::new(Table::new(Pool::new(&url, CONNECTIONS)?));
    check(&table).await;

    let sink = udsink::batch(convert::json, async move |orders: Batch<Order>| {
        let rows: Vec<_> = orders.iter().map(row).collect();
        table.write(&rows).await?;
        Ok(orders.reply(|order| Message::new(order.id.clone().into_bytes())))
    })
    .chunks(500, 4 << 20)
    .layer(TimeoutLayer::new(Duration::from_secs(10)))
    .adaptive_concurrency(CONNECTIONS)
    .retry(Retry::default());
    Server::new(sink)
        .with_minimum_numaflow_version("1.8.0")
        .start()
        .await
}
