//! The store as async code sees it.

use std::path::{Path, PathBuf};
use std::{sync::Arc, time::Duration};

use tokio::sync::{Mutex, Notify, oneshot};
use tokio::task::{JoinError, spawn_blocking};
use tokio::time::{Instant, sleep};

use super::database::{Database, Purpose};
use super::tx::Tx;
use crate::window::{clock::Millis, error::Error, options::Options, rule::Window};

/// How often a directory that is in use is tried.
const LOCK_POLL: Duration = Duration::from_millis(50);

pub(in crate::window) struct Store {
    pub(in crate::window) path: PathBuf,
    pub(in crate::window) window: Window,
    pub(in crate::window) options: Options,
    /// Wakes the delivery task.
    pub(in crate::window) work: Notify,
    /// Wakes those who wait for the delivery task.
    pub(in crate::window) progress: Notify,
    opened: Millis,
    /// `None` once stopped. The lock is fair, so batches and the handler's reads alternate.
    database: Arc<Mutex<Option<Database>>>,
}

impl Store {
    pub(in crate::window) async fn open(
        dir: &Path,
        window: Window,
        options: Options,
    ) -> Result<Arc<Self>, Error> {
        let database = open_when_free(dir, options.wait_for_lock).await?;
        let store = Arc::new(Self {
            path: database.path().to_owned(),
            window,
            opened: options.clock.now(),
            options,
            work: Notify::new(),
            progress: Notify::new(),
            database: Arc::new(Mutex::new(Some(database))),
        });
        store.run(|tx| tx.adopt_rule()).await?;
        Ok(store)
    }

    /// Runs `work` off the async threads, and commits it. Once begun, it cannot be cancelled.
    pub(in crate::window) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Fn(&Tx<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        self.transact(Purpose::Upkeep, work).await
    }

    /// Like [`run`](Self::run), for work that must leave some room on the volume for deliveries.
    pub(in crate::window) async fn add<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Fn(&Tx<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        self.transact(Purpose::Intake, work).await
    }

    async fn transact<T: Send + 'static>(
        self: &Arc<Self>,
        purpose: Purpose,
        work: impl Fn(&Tx<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let mut database = self.database.clone().lock_owned().await;
        let (store, (reply, result)) = (self.clone(), oneshot::channel());
        let task = spawn_blocking(move || {
            let Some(database) = database.as_mut() else {
                return;
            };
            let result = database.transact(purpose, |sql| {
                work(&Tx {
                    sql,
                    window: &store.window,
                    options: &store.options,
                    opened: store.opened,
                    now: store.options.clock.now(),
                })
            });
            // The answer goes first, so that the checkpoint overlaps the engine's next read.
            drop((work, reply.send(result)));
            database.checkpoint_if_due();
        });
        match result.await {
            Ok(result) => result,
            Err(_) => joined(task.await).and(Err(Error::Stopped)),
        }
    }

    /// Makes the store one file, until it is next written to.
    pub(in crate::window) async fn fold(&self) -> Result<(), Error> {
        let mut database = self.database.clone().lock_owned().await;
        joined(spawn_blocking(move || database.as_mut().map_or(Ok(()), Database::fold)).await)?
    }

    /// Makes the store one file, and frees its directory.
    pub(in crate::window) async fn close(&self) {
        let mut database = self.database.clone().lock_owned().await;
        let _ = joined(spawn_blocking(move || *database = None).await);
        self.progress.notify_waiters();
    }

    /// Like [`close`](Self::close), unless a transaction is under way. Dropping the last reference
    /// then does it.
    pub(in crate::window) fn try_close(&self) {
        if let Ok(mut database) = self.database.try_lock() {
            *database = None;
        }
    }
}

async fn open_when_free(dir: &Path, limit: Duration) -> Result<Database, Error> {
    let (start, mut is_first) = (Instant::now(), true);
    loop {
        let dir = dir.to_owned();
        match joined(spawn_blocking(move || Database::open(&dir)).await)? {
            Err(Error::InUse { path }) if start.elapsed() < limit => {
                if std::mem::take(&mut is_first) {
                    tracing::info!(?path, ?limit, "waiting for another sink to free the store");
                }
                sleep(LOCK_POLL).await;
            }
            opened => return opened,
        }
    }
}

fn joined<T>(result: Result<T, JoinError>) -> Result<T, Error> {
    result.map_err(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => Error::Stopped,
    })
}
