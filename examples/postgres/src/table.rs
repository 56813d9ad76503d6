//! Writes to the table, and tells the driver whose fault an error is.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use deadpool_postgres::PoolError;
use tokio::sync::OnceCell;
use tokio_postgres::{Client, Error, error::SqlState};
use udsink::connector::describe;
use udsink::{BoxError, Poison, Throttled};

use crate::pool::{Lease, Pool};
use crate::sql::{self, Row};

pub struct Table {
    pool: Pool,
    created: OnceCell<()>,
    /// While it holds, a refused call fails whole, so that the driver's breaker sees an outage.
    refused_samples: AtomicBool,
}

impl Table {
    pub fn new(pool: Pool) -> Self {
        Self {
            pool,
            created: OnceCell::new(),
            refused_samples: AtomicBool::new(false),
        }
    }

    /// Creates the table if it is missing, but only once: later, a migration may have moved it.
    pub async fn connect(&self) -> Result<Lease<'_>, BoxError> {
        let client = self.pool.lease().await.map_err(|error| match error {
            PoolError::Backend(error) => failure(error),
            error => error.into(),
        })?;
        let created = self.created.get_or_try_init(|| sql::create_table(&client));
        created.await.map_err(failure)?;
        Ok(client)
    }

    pub async fn write(&self, rows: &[Row<'_>]) -> Result<(), BoxError> {
        let client = self.connect().await?;
        let refusal = self.store(&client, rows).await.map_err(failure)?;
        client.release();
        refusal.map_or(Ok(()), Err)
    }

    /// Stores the rows, or gives the table's refusal. `Err` is a fault of the server or the network.
    ///
    /// An error's code cannot tell a bad row from a table that takes none: a new `NOT NULL` column,
    /// a full sequence and a trigger that freezes the table all look like bad data. So a row is
    /// poison only if the table refuses it both before and after it has taken a sample.
    async fn store(&self, client: &Client, rows: &[Row<'_>]) -> Result<Option<BoxError>, Error> {
        let Some(error) = refusal(sql::store(client, rows).await)? else {
            return Ok(None);
        };
        if rows.len() > 1 && !self.refused_samples.load(Relaxed) {
            // This diverts nothing yet: the driver calls again with each half.
            return Ok(Some(Poison::new(error).into()));
        }
        let refused_samples = refusal(sql::probe(client).await)?.is_some();
        self.refused_samples.store(refused_samples, Relaxed);
        if refused_samples {
            let advice = "the table refuses sample orders too, so check its columns and triggers";
            return Ok(Some(format!("{advice}: {}", describe(&error)).into()));
        }
        let again = refusal(sql::store(client, rows).await)?;
        Ok(again.map(|error| Poison::new(error).into()))
    }
}

/// Takes out an error that a row's values can cause.
fn refusal(result: Result<(), Error>) -> Result<Option<Error>, Error> {
    match result {
        Ok(()) => Ok(None),
        Err(error) if may_be_bad_data(&error) => Ok(Some(error)),
        Err(error) => Err(error),
    }
}

fn may_be_bad_data(error: &Error) -> bool {
    const CODES: [&str; 7] = [
        "21",    // two ids that the column's type takes for one
        "22",    // a value that does not fit its column
        "23",    // a constraint
        "42501", // a row security policy
        "44",    // a view's check option
        "54000", // a value too long to index
        "P0",    // a trigger
    ];
    let Some(error) = error.as_db_error() else {
        return false;
    };
    let has_code = |start: &&str| error.code().code().starts_with(start);
    match error.routine() {
        // The row is sound, and its partition has yet to be made.
        Some("ExecFindPartition") => false,
        // `RAISE` can give any code, and by class 40 it asks for a retry.
        Some("exec_stmt_raise") => !has_code(&"40"),
        _ => CODES.iter().any(has_code),
    }
}

/// An error to retry, with fewer calls at once if the server is overloaded.
fn failure(error: Error) -> BoxError {
    const OVERLOAD: [SqlState; 3] = [
        SqlState::TOO_MANY_CONNECTIONS,
        SqlState::LOCK_NOT_AVAILABLE,
        SqlState::QUERY_CANCELED,
    ];
    match error.code().is_some_and(|code| OVERLOAD.contains(code)) {
        true => Throttled::new(error).into(),
        false => error.into(),
    }
}
