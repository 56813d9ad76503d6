//! Runs each call's transaction, by the latest that is known of the tables.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use udsink_cdc::{Change, OutdatedWatch};
use udsink_core::{Batch, BoxError, Poison};

use super::carried::Carried;
use super::fault::{Fault, explain};
use super::positions;
use super::table::MirrorTable;
use super::transaction::{Applied, Transaction};
use crate::connection::Connection;
use crate::database::{Database, release_if_sound};

/// A table's guard notices most migrations at once. This bounds the wait for the rest.
const MAX_AGE: Duration = Duration::from_secs(60);
/// How often one call starts again because a table has changed.
const MAX_ATTEMPTS: usize = 3;
const REMEDY: &str = "empty the mirror's tables and udsink_positions, and take a new snapshot";

type Tables<'a> = BTreeMap<&'a str, Arc<MirrorTable>>;

pub(super) type Results = Vec<Result<(), BoxError>>;

/// A change, with the table that [`mirror`](crate::Postgres::mirror) writes it to.
#[derive(Debug)]
pub struct MirroredChange {
    /// With its schema, and quoted for SQL.
    pub(super) table: String,
    pub(super) change: Change,
}

pub(super) struct Writer {
    database: Database,
    /// Only tables that exist are here, with the time when each was read.
    known: Mutex<HashMap<String, (Instant, Arc<MirrorTable>)>>,
    carried: Mutex<Carried>,
    watch: OutdatedWatch,
}

impl Writer {
    pub(super) fn new(database: Database) -> Self {
        Self {
            database,
            known: Mutex::default(),
            carried: Mutex::default(),
            watch: OutdatedWatch::new(REMEDY),
        }
    }

    pub(super) async fn write(&self, batch: &Batch<MirroredChange>) -> Result<Results, BoxError> {
        let lease = self.database.lease().await?;
        let written = self.write_on(&lease, batch).await;
        release_if_sound(lease, &written);
        let note = |applied: Applied| {
            if applied? {
                self.watch.applied();
            } else {
                self.watch.outdated();
            }
            Ok(())
        };
        Ok(written?.into_iter().map(note).collect())
    }

    async fn write_on(
        &self,
        client: &Connection,
        batch: &Batch<MirroredChange>,
    ) -> Result<Vec<Applied>, BoxError> {
        for _ in 0..MAX_ATTEMPTS {
            let tables = self.tables(client, batch).await?;
            let fault = match self.transact(client, batch, &tables).await {
                Ok(results) => return Ok(results),
                Err(fault) => fault,
            };
            // A migration may explain the fault, and then no message is to blame.
            let guards = Vec::from_iter(tables.values().map(|it| it.target.table.guard()));
            let is_connected = client.batch_execute("ROLLBACK").await.is_ok();
            let has_changed = is_connected && client.pipeline(&guards).await.is_err();
            let error = explain(fault);
            if has_changed || !Poison::is_in(&*error) {
                self.known
                    .lock()
                    .retain(|name, _| !tables.contains_key(&**name));
            }
            if !has_changed {
                return Err(error);
            }
        }
        Err("the definitions of the mirror's tables keep changing".into())
    }

    async fn transact(
        &self,
        client: &Connection,
        batch: &Batch<MirroredChange>,
        tables: &Tables<'_>,
    ) -> Result<Vec<Applied>, Fault> {
        let mut changes = Vec::with_capacity(batch.len());
        for it in batch.values() {
            changes.push((&it.change, &*tables[&*it.table]));
        }
        let tables = tables.values().map(Arc::as_ref).collect();
        // A transaction that fails must leave these as they were, for the next try.
        let carried = self.carried.lock().clone();
        let transaction = Transaction::begin(client, tables, carried).await?;
        let (results, carried) = transaction.run(&changes).await?;
        *self.carried.lock() = carried;
        Ok(results)
    }

    async fn tables<'a>(
        &self,
        client: &Connection,
        batch: &'a Batch<MirroredChange>,
    ) -> Result<Tables<'a>, BoxError> {
        let mut tables = Tables::new();
        for it in batch.values() {
            if !tables.contains_key(&*it.table) {
                tables.insert(&it.table, self.table(client, &it.table).await?);
            }
        }
        Ok(tables)
    }

    async fn table(&self, client: &Connection, name: &str) -> Result<Arc<MirrorTable>, BoxError> {
        if let Some((read_at, table)) = self.known.lock().get(name)
            && read_at.elapsed() < MAX_AGE
        {
            return Ok(table.clone());
        }
        let table = Arc::new(MirrorTable::read(client, name).await?);
        positions::create_if_missing(client).await?;
        let entry = (Instant::now(), table.clone());
        self.known.lock().insert(name.into(), entry);
        Ok(table)
    }
}
