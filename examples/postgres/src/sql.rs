//! The statements. None is prepared by name and no setting outlives its transaction, so they work
//! behind PgBouncer in transaction mode.

use chrono::{DateTime, Utc};
use tokio_postgres::{Client, Error, types::Type};

/// An order as the table has it.
pub struct Row<'a> {
    pub id: &'a str,
    pub customer: &'a str,
    pub cents: i64,
    pub event_time: Option<DateTime<Utc>>,
}

/// The server gives up before the sink does. Otherwise each call that timed out behind a lock
/// would leave a process waiting there, and a sink that is cut off would keep its own locks.
/// With `synchronous_commit` off, a crash would lose orders that were acknowledged.
const BEGIN: &str = "
    BEGIN;
    SET LOCAL statement_timeout = '8s';
    SET LOCAL idle_in_transaction_session_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') = 'off'";

/// The lock lets replicas start together.
const CREATE: &str = "
    SELECT pg_advisory_xact_lock(hashtext('orders'));
    CREATE TABLE IF NOT EXISTS orders (
        id text PRIMARY KEY,
        customer text NOT NULL,
        cents bigint NOT NULL CHECK (cents >= 0),
        event_time timestamptz NOT NULL
    )";

/// One statement may touch a row only once, so of a batch's versions of an order the latest is
/// taken. Going in the order of ids keeps replicas from deadlocking. The `WHERE` keeps a
/// redelivery from undoing a later version, and from firing the table's update triggers.
const UPSERT: &str = "
    INSERT INTO orders (id, customer, cents, event_time)
    SELECT DISTINCT ON (id) id, customer, cents, event_time
    FROM unnest($1, $2, $3, $4) WITH ORDINALITY AS batch (id, customer, cents, event_time, index)
    ORDER BY id, event_time DESC, index DESC
    ON CONFLICT (id) DO UPDATE
    SET customer = excluded.customer, cents = excluded.cents, event_time = excluded.event_time
    WHERE (orders.event_time IS NULL OR excluded.event_time >= orders.event_time)
        AND (orders.customer, orders.cents, orders.event_time)
            IS DISTINCT FROM (excluded.customer, excluded.cents, excluded.event_time)";

/// Orders that a working table should take: copies of stored ones, and for an empty table a
/// made-up one. A copy's id has other digits, so that it keeps its format and is a new row.
const SAMPLES: &str = "
    (
        SELECT CASE WHEN EXISTS (SELECT FROM orders WHERE id = copy.id) THEN 'probe' ELSE id END
            AS new_id, customer::text, cents::bigint
        FROM (
            SELECT translate(id, '0123456789', '5678901234') AS id, customer, cents
            FROM orders LIMIT 100
        ) AS copy
        WHERE customer IS NOT NULL AND cents IS NOT NULL
        ORDER BY EXISTS (SELECT FROM orders WHERE id = copy.id)
        LIMIT 3
    )
    UNION ALL VALUES ('probe', 'probe', 100)";

/// Looks first, because `IF NOT EXISTS` needs the right to create tables even if this one exists.
pub async fn create_table(client: &Client) -> Result<(), Error> {
    client.batch_execute(BEGIN).await?;
    let missing = "SELECT to_regclass('orders') IS NULL";
    if client.query_typed_one(missing, &[]).await?.try_get(0)? {
        client.batch_execute(CREATE).await?;
    }
    client.batch_execute("COMMIT").await
}

/// Stores all of the rows, or none.
pub async fn store(client: &Client, rows: &[Row<'_>]) -> Result<(), Error> {
    client.batch_execute(BEGIN).await?;
    let written = upsert(client, rows).await;
    let end = written.as_ref().map_or("ROLLBACK", |()| "COMMIT");
    written.and(client.batch_execute(end).await)
}

/// Tries the samples until the table takes one, and rolls that back. Else gives the last error.
pub async fn probe(client: &Client) -> Result<(), Error> {
    client.batch_execute(BEGIN).await?;
    let taken = try_samples(client).await;
    taken.and(client.batch_execute("ROLLBACK").await)
}

async fn try_samples(client: &Client) -> Result<(), Error> {
    let samples = client.query_typed(SAMPLES, &[]).await?;
    client.batch_execute("SAVEPOINT probe").await?;
    let mut taken = Ok(());
    for sample in samples {
        let row = Row {
            id: sample.try_get(0)?,
            customer: sample.try_get(1)?,
            cents: sample.try_get(2)?,
            event_time: Some(Utc::now()),
        };
        taken = match upsert(client, &[row]).await {
            // Deferred constraints would wait for a commit.
            Ok(()) => client.batch_execute("SET CONSTRAINTS ALL IMMEDIATE").await,
            refused => refused,
        };
        if taken.is_ok() {
            break;
        }
        client.batch_execute("ROLLBACK TO probe").await?;
    }
    taken
}

async fn upsert(client: &Client, rows: &[Row<'_>]) -> Result<(), Error> {
    let ids: Vec<_> = rows.iter().map(|row| row.id).collect();
    let customers: Vec<_> = rows.iter().map(|row| row.customer).collect();
    let cents: Vec<_> = rows.iter().map(|row| row.cents).collect();
    let times: Vec<_> = rows.iter().map(|row| row.event_time).collect();
    let columns = [
        (&ids as _, Type::TEXT_ARRAY),
        (&customers as _, Type::TEXT_ARRAY),
        (&cents as _, Type::INT8_ARRAY),
        (&times as _, Type::TIMESTAMPTZ_ARRAY),
    ];
    client.execute_typed(UPSERT, &columns).await.map(drop)
}
