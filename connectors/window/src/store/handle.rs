//! The store as async code sees it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use tokio::sync::{Mutex, Notify, oneshot};
use tokio::task::spawn_blocking;

use super::database::{Database, Purpose};
use super::{blocking::joined, lock::open_when_free, tx::Tx};
use crate::{clock::Millis, error::Error, options::Options, rule::Window};

/// A clock that goes back by less than this delays nothing that matters.
const CLOCK_TOLERANCE: Millis = 1000;

pub(crate) struct Store {
    pub(crate) path: PathBuf,
    pub(crate) window: Window,
    pub(crate) options: Options,
    /// Wakes the delivery task.
    pub(crate) work: Notify,
    /// Wakes those who wait for the delivery task.
    pub(crate) progress: Notify,
    opened: Millis,
    /// The time of the latest transaction, which shows when the clock is set back.
    latest: AtomicI64,
    last_row_at_start: AtomicI64,
    /// `None` once stopped. The lock is fair, so batches and the handler's reads alternate.
    database: Arc<Mutex<Option<Database>>>,
}

impl Store {
    pub(crate) async fn open(
        dir: &Path,
        window: Window,
        options: Options,
    ) -> Result<Arc<Self>, Error> {
        let database = open_when_free(dir, options.wait_for_lock).await?;
        let store = Arc::new(Self {
            path: database.path().to_owned(),
            window,
            opened: options.clock.now(),
            latest: Millis::MIN.into(),
            last_row_at_start: 0.into(),
            options,
            work: Notify::new(),
            progress: Notify::new(),
            database: Arc::new(Mutex::new(Some(database))),
        });
        if let Some(latest) = store.run(|tx| tx.latest_time()).await? {
            store.latest.store(latest, Relaxed);
        }
        let start = |tx: &Tx<'_>| {
            tx.adopt_rule()?;
            tx.restart_queue()?;
            tx.value("SELECT max(id) FROM windows", [])
        };
        let last_row = store.run(start).await?.unwrap_or(0);
        store.last_row_at_start.store(last_row, Relaxed);
        Ok(store)
    }

    /// The windows up to this row were begun by an earlier process.
    pub(crate) fn last_row_at_start(&self) -> i64 {
        self.last_row_at_start.load(Relaxed)
    }

    /// Runs `work` off the async threads, and commits it. Once begun, it cannot be cancelled.
    pub(crate) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Fn(&Tx<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        self.transact(Purpose::Upkeep, work).await
    }

    /// Like [`run`](Self::run), for work that must leave some room on the volume for deliveries.
    pub(crate) async fn add<T: Send + 'static>(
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
        let store = self.clone();
        let (reply, result) = oneshot::channel();
        let task = spawn_blocking(move || {
            let Some(database) = database.as_mut() else {
                return;
            };
            let result = store.commit(database, purpose, &work);
            // The answer goes first, so that the checkpoint overlaps the engine's next read.
            drop((work, reply.send(result)));
            database.checkpoint_if_due();
        });
        match result.await {
            Ok(result) => result,
            Err(_) => joined(task.await).and(Err(Error::Stopped)),
        }
    }

    fn commit<T>(
        &self,
        database: &mut Database,
        purpose: Purpose,
        work: impl Fn(&Tx<'_>) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        let now = self.options.clock.now();
        let set_back = self.latest.load(Relaxed).saturating_sub(now);
        if set_back > CLOCK_TOLERANCE {
            let follow = |sql: &_| self.tx(sql, now).follow_clock_back(set_back);
            database.transact(Purpose::Upkeep, follow)?;
            self.work.notify_one();
        }
        self.latest.store(now, Relaxed);
        database.transact(purpose, |sql| work(&self.tx(sql, now)))
    }

    fn tx<'a>(&'a self, sql: &'a rusqlite::Connection, now: Millis) -> Tx<'a> {
        Tx {
            sql,
            window: &self.window,
            options: &self.options,
            opened: self.opened,
            now,
        }
    }

    /// Makes the store one file, until it is next written to.
    pub(crate) async fn fold(&self) -> Result<(), Error> {
        let mut database = self.database.clone().lock_owned().await;
        joined(spawn_blocking(move || database.as_mut().map_or(Ok(()), Database::fold)).await)?
    }

    /// Makes the store one file, and frees its directory.
    pub(crate) async fn close(&self) {
        let mut database = self.database.clone().lock_owned().await;
        let _ = joined(spawn_blocking(move || *database = None).await);
        self.progress.notify_waiters();
    }

    /// Like [`close`](Self::close), unless a transaction is under way. Dropping the last reference
    /// then does it.
    pub(crate) fn try_close(&self) {
        if let Ok(mut database) = self.database.try_lock() {
            *database = None;
        }
    }
}
