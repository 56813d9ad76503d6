//! Upserts JSON orders into PostgreSQL, a batch at a time, and confirms each to the on-success sink.
//!
//! `DATABASE_URL` names the database, which is reached without TLS. If `METRICS_LISTEN` is set, as
//! to `0.0.0.0:9090`, Prometheus metrics are served there.

use std::{env, net::SocketAddr, time::Duration};

use deadpool_postgres::{Manager, Pool};
use metrics_exporter_prometheus::PrometheusBuilder;
use serde::Deserialize;
use tower::timeout::TimeoutLayer;
use udsink::{Batch, BoxError, Message, Poison, Server, convert};

#[derive(Deserialize)]
struct Order {
    id: String,
    customer: String,
    cents: i64,
}

/// The lock lets replicas start together.
const SCHEMA: &str = "
    SELECT pg_advisory_xact_lock(hashtext('orders'));
    CREATE TABLE IF NOT EXISTS orders (
        id text PRIMARY KEY,
        customer text NOT NULL,
        cents bigint NOT NULL CHECK (cents >= 0),
        event_time timestamptz NOT NULL
    )";

/// One statement may touch a row only once, so of a batch's versions of an order the latest is
/// taken. The last line keeps a redelivery from undoing a later version.
const UPSERT: &str = "
    INSERT INTO orders
    SELECT DISTINCT ON (id) id, customer, cents, event_time
    FROM unnest($1::text[], $2::text[], $3::bigint[], $4::timestamptz[])
        WITH ORDINALITY AS batch (id, customer, cents, event_time, place)
    ORDER BY id, event_time DESC, place DESC
    ON CONFLICT (id) DO UPDATE
    SET customer = excluded.customer, cents = excluded.cents, event_time = excluded.event_time
    WHERE excluded.event_time >= orders.event_time";

async fn upsert(db: &Pool, orders: &Batch<Order>) -> Result<(), BoxError> {
    let ids: Vec<_> = orders.values().map(|order| &order.id).collect();
    let customers: Vec<_> = orders.values().map(|order| &order.customer).collect();
    let cents: Vec<_> = orders.values().map(|order| order.cents).collect();
    let times: Vec<_> = orders
        .iter()
        .map(|order| order.datum.event_time())
        .collect();
    let client = db.get().await?;
    client
        .execute(UPSERT, &[&ids, &customers, &cents, &times])
        .await
        .map_err(classify)?;
    Ok(())
}

/// Bad data (22), a broken constraint (23) and a key too long to index (54000) are a row's fault.
fn classify(error: tokio_postgres::Error) -> BoxError {
    let code = error.code().map_or("", |state| state.code());
    match ["22", "23", "54000"]
        .iter()
        .any(|class| code.starts_with(class))
    {
        true => Poison::new(error).into(),
        false => error.into(),
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .init();
    if let Ok(address) = env::var("METRICS_LISTEN") {
        let address: SocketAddr = address
            .parse()
            .map_err(|error| format!("METRICS_LISTEN: {error}"))?;
        PrometheusBuilder::new()
            .with_http_listener(address)
            .install()?;
    }
    let url = env::var("DATABASE_URL")
        .map_err(|_| "set DATABASE_URL to postgres://USER@HOST/DATABASE")?;
    let db = Pool::builder(Manager::new(url.parse()?, tokio_postgres::NoTls)).build()?;
    db.get().await?.batch_execute(SCHEMA).await?;

    let sink = udsink::batch(convert::json, async move |orders: Batch<Order>| {
        upsert(&db, &orders).await?;
        Ok(orders.reply(|order| Message::new(order.id.clone().into_bytes())))
    })
    .layer(TimeoutLayer::new(Duration::from_secs(10)));
    Server::new(sink)
        .with_minimum_numaflow_version("1.8.0")
        .start()
        .await
}
