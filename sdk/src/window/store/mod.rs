//! The SQLite store. All state is in it, so a transaction that fails leaves nothing to undo.

mod closing;
mod file;
mod intake;
mod queue;
mod tidy;

use std::path::{Path, PathBuf};
use std::{sync::Arc, time::Duration};

use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Params, Result};
use tokio::sync::{Mutex, Notify};
use tokio::task::{JoinError, spawn_blocking};
use tokio::time::{Instant, sleep};

pub(super) use intake::Admission;
pub use queue::Status;
pub(super) use queue::{Due, Step, Verdict};

use super::{Error, Options, Window, clock::Millis};

pub(super) struct Store {
    pub(super) path: PathBuf,
    pub(super) window: Window,
    pub(super) options: Options,
    /// Wakes the delivery task.
    pub(super) work: Notify,
    /// Wakes those who wait for the delivery task.
    pub(super) progress: Notify,
    opened: Millis,
    /// `None` once stopped. The lock is fair, so batches and the handler's reads take turns.
    connection: Arc<Mutex<Option<Connection>>>,
}

/// One transaction, at one time.
pub(super) struct Tx<'a> {
    sql: &'a Connection,
    store: &'a Store,
    window: &'a Window,
    now: Millis,
}

impl Store {
    pub(super) async fn open(
        dir: &Path,
        window: Window,
        options: Options,
    ) -> Result<Arc<Self>, Error> {
        let (start, limit) = (Instant::now(), options.wait_for_lock);
        let (path, connection) = loop {
            let dir = dir.to_owned();
            match joined(spawn_blocking(move || file::open(&dir)).await) {
                Err(Error::InUse { .. }) if start.elapsed() < limit => {
                    sleep(Duration::from_millis(50)).await;
                }
                opened => break opened?,
            }
        };
        let store = Arc::new(Self {
            path,
            window,
            opened: options.clock.now(),
            options,
            work: Notify::new(),
            progress: Notify::new(),
            connection: Arc::new(Mutex::new(Some(connection))),
        });
        store.run(|tx| tx.adopt_rule()).await?;
        Ok(store)
    }

    /// Runs `work` off the async threads, and commits it. Once begun, it cannot be cancelled.
    pub(super) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let mut connection = self.connection.clone().lock_owned().await;
        let store = self.clone();
        let task = spawn_blocking(move || {
            let connection = connection.as_mut().ok_or(Error::Stopped)?;
            let failed = |error| file::failure(&store.path, error);
            let transaction = connection.transaction().map_err(failed)?;
            let tx = Tx {
                sql: &transaction,
                store: &store,
                window: &store.window,
                now: store.options.clock.now(),
            };
            let value = work(&tx).map_err(failed)?;
            transaction.commit().map_err(failed)?;
            file::is_still_there(&store.path).map(|()| value)
        });
        joined(task.await)
    }

    pub(super) async fn close(&self) {
        *self.connection.lock().await = None;
        self.progress.notify_waiters();
    }
}

fn joined<T>(result: Result<Result<T, Error>, JoinError>) -> Result<T, Error> {
    result.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => Err(Error::Stopped),
    })
}

impl Tx<'_> {
    /// Returns the number of rows changed.
    fn change(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.sql.prepare_cached(sql)?.execute(params)
    }

    /// The first value of the first row, unless there is no row or it is null.
    fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        let mut query = self.sql.prepare_cached(sql)?;
        let value = query.query_row(params, |row| row.get(0)).optional()?;
        Ok(value.flatten())
    }
}
