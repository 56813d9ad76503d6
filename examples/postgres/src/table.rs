//! Writes to the table. No statement is prepared by name and no setting outlives its transaction,
//! so all of this works behind PgBouncer in transaction mode.

use chrono::{DateTime, Utc};
use tokio::sync::OnceCell;
use tokio_postgres::{Client, Error, types::Type};
use udsink::{BoxError, Poison};

use crate::columns::{self, Casts};
use crate::errors::classify;
use crate::pool::{Lease, Pool};

/// An order as the table has it.
pub struct Row {
    pub id: String,
    pub customer: String,
    pub cents: i64,
    pub event_time: DateTime<Utc>,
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

pub struct Table {
    pool: Pool,
    created: OnceCell<()>,
}

impl Table {
    pub fn new(pool: Pool) -> Self {
        let created = OnceCell::new();
        Self { pool, created }
    }

    /// Connects, and looks at the table's columns.
    pub async fn check(&self) -> Result<(), BoxError> {
        let (client, _) = self.begin().await?;
        client.batch_execute("COMMIT").await.map_err(classify)?;
        client.release();
        Ok(())
    }

    /// Stores all of the rows, or none.
    pub async fn write(&self, rows: impl Iterator<Item = &Row>) -> Result<(), BoxError> {
        let rows: Vec<_> = rows.collect();
        let (client, casts) = self.begin().await?;
        let written = upsert(&client, &casts, &rows).await;
        let end = written.as_ref().map_or("ROLLBACK", |()| "COMMIT");
        let stored = written.and(client.batch_execute(end).await);
        let stored = stored.map_err(classify);
        if stored.as_ref().err().is_none_or(|e| Poison::is_in(&**e)) {
            client.release();
        }
        stored
    }

    /// The table is created only once, because later a migration may have moved it. Its columns are
    /// checked every time, because a migration may have changed them.
    async fn begin(&self) -> Result<(Lease<'_>, Casts), BoxError> {
        let client = self.pool.lease().await?;
        let created = self.created.get_or_try_init(|| create(&client));
        created.await?;
        client.batch_execute(BEGIN).await.map_err(classify)?;
        let casts = columns::check(&client).await?;
        Ok((client, casts))
    }
}

/// Looks first, because `IF NOT EXISTS` needs the right to create tables even if this one exists.
/// No order is to blame for an error here, so none is classified.
async fn create(client: &Client) -> Result<(), Error> {
    client.batch_execute(BEGIN).await?;
    let missing = "SELECT to_regclass('orders') IS NULL";
    if client.query_typed_one(missing, &[]).await?.try_get(0)? {
        client.batch_execute(CREATE).await?;
    }
    client.batch_execute("COMMIT").await
}

/// One statement may touch a row only once, so of a call's versions of an order the latest is
/// taken. Going in the order of ids keeps replicas from deadlocking. The `WHERE` keeps a
/// redelivery from undoing a later version, and from firing the table's update triggers.
async fn upsert(client: &Client, casts: &Casts, rows: &[&Row]) -> Result<(), Error> {
    let Casts { id, customer } = casts;
    let statement = format!(
        "INSERT INTO orders (id, customer, cents, event_time)
        SELECT DISTINCT ON (batch.id::{id}) batch.id::{id}, customer::{customer}, cents, event_time
        FROM unnest($1, $2, $3, $4) WITH ORDINALITY AS batch (id, customer, cents, event_time, index)
        ORDER BY batch.id::{id}, event_time DESC, index DESC
        ON CONFLICT (id) DO UPDATE
        SET customer = excluded.customer, cents = excluded.cents, event_time = excluded.event_time
        WHERE (orders.event_time IS NULL OR excluded.event_time >= orders.event_time)
            AND (orders.customer::text, orders.cents, orders.event_time)
                IS DISTINCT FROM (excluded.customer::text, excluded.cents, excluded.event_time)"
    );
    let ids: Vec<_> = rows.iter().map(|row| &row.id).collect();
    let customers: Vec<_> = rows.iter().map(|row| &row.customer).collect();
    let cents: Vec<_> = rows.iter().map(|row| row.cents).collect();
    let times: Vec<_> = rows.iter().map(|row| row.event_time).collect();
    let columns = [
        (&ids as _, Type::TEXT_ARRAY),
        (&customers as _, Type::TEXT_ARRAY),
        (&cents as _, Type::INT8_ARRAY),
        (&times as _, Type::TIMESTAMPTZ_ARRAY),
    ];
    client.execute_typed(&statement, &columns).await.map(drop)
}
