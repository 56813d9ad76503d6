//! Writes a call's rows in one transaction, by the latest that is known of the table.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::quality::FixedState;
use parking_lot::{Mutex, RwLock};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Error};
use udsink_core::{Batch, BoxError, ErrorClass, Item, Outcome, Poison};

use crate::action::RowAction;
use crate::catalog::Table;
use crate::connection::Connection;
use crate::database::{Database, release_if_sound};
use crate::errors::classify;
use crate::plan;
use crate::statement::Statement;
use crate::target::{Rules, Target};

/// The guard notices most migrations at once. This bounds the wait for the rest, such as a new
/// index on one partition, or a domain's new default.
const MAX_AGE: Duration = Duration::from_secs(60);

/// How often one call starts again because the table has changed.
const MAX_ATTEMPTS: usize = 3;

/// How long a batch may be under way, with all of its retries.
const BATCH_TIME: Duration = Duration::from_secs(60);

/// The order key that all messages share while they must be written one after the other.
const ONE_KEY: u64 = 0;

/// What became of each message.
pub(crate) type Results = Vec<Result<Outcome, BoxError>>;

pub(crate) struct Writer {
    database: Database,
    table: String,
    rules: Rules,
    known: RwLock<Option<Known>>,
    /// When a batch last came whose rows could overtake each other.
    unordered_at: Mutex<Option<Instant>>,
}

struct Known {
    target: Arc<Target>,
    read_at: Instant,
}

impl Writer {
    pub(crate) fn new(database: Database, table: String, rules: Rules) -> Self {
        Self {
            database,
            table,
            rules,
            known: RwLock::default(),
            unordered_at: Mutex::default(),
        }
    }

    /// Connects, and reads the table's definition.
    pub(crate) async fn check(&self) -> Result<(), BoxError> {
        let lease = self.database.lease().await?;
        self.read_table(&lease).await?;
        lease.release();
        Ok(())
    }

    /// Gives the order key of each of a batch's messages. Those with different keys may be written
    /// at the same time. Until the table is known, no row may overtake another.
    pub(crate) fn order(&self) -> impl Fn(&Item<RowAction>) -> Option<u64> + use<> {
        let known = self.known.read();
        let target = known.as_ref().map(|known| known.target.clone());
        let unordered = target.filter(|target| !target.is_ordered);
        if unordered.is_some() {
            *self.unordered_at.lock() = Some(Instant::now());
        }
        move |item| {
            let Some(target) = &unordered else {
                return Some(ONE_KEY);
            };
            let key_of_message =
                || Some(FixedState::default().hash_one(item.datum.ordering_key()?));
            target.key_of_action(&item.value).or_else(key_of_message)
        }
    }

    pub(crate) async fn write(&self, batch: &Batch<RowAction>) -> Result<Results, BoxError> {
        let lease = self.database.lease().await?;
        let written = self.write_on(&lease, batch).await;
        release_if_sound(lease, &written);
        written
    }

    async fn write_on(
        &self,
        client: &Connection,
        batch: &Batch<RowAction>,
    ) -> Result<Results, BoxError> {
        let mut known = self.recent_target();
        for _ in 0..MAX_ATTEMPTS {
            let target = match known.take() {
                Some(target) => target,
                None => self.read_table(client).await?,
            };
            let (statements, results) = transaction(&target, batch, client.owns_session());
            match client.pipeline(&statements).await {
                Ok(()) => return results,
                Err(error) if target.table.has_changed(client, &error).await => {}
                Err(error) if self.may_have_overtaken(&target, &error) => {
                    return Err(Poison::new(error).kind("constraint").suspected().into());
                }
                Err(error) => return Err(classify(error)),
            }
        }
        Err(format!("the definition of {} keeps changing", self.table).into())
    }

    /// A batch that came before a new unique key was noticed is already being written in any order.
    /// So a value that is taken may only be waiting for an earlier message to free it.
    fn may_have_overtaken(&self, target: &Target, error: &Error) -> bool {
        let is_taken = matches!(
            error.code(),
            Some(&SqlState::UNIQUE_VIOLATION | &SqlState::EXCLUSION_VIOLATION)
        );
        let unordered_at = *self.unordered_at.lock();
        is_taken && target.is_ordered && unordered_at.is_some_and(|at| at.elapsed() < BATCH_TIME)
    }

    fn recent_target(&self) -> Option<Arc<Target>> {
        let known = self.known.read();
        let known = known.as_ref()?;
        (known.read_at.elapsed() < MAX_AGE).then(|| known.target.clone())
    }

    async fn read_table(&self, client: &Client) -> Result<Arc<Target>, BoxError> {
        let name = &self.table;
        let Some(table) = Table::read(client, name).await? else {
            let remedy = "create it, or spell it as in SQL, with its schema and any double quotes";
            return Err(format!("there is no table {name}: {remedy}").into());
        };
        let target = Arc::new(Target::new(table, self.rules.clone())?);
        *self.known.write() = Some(Known {
            target: target.clone(),
            read_at: Instant::now(),
        });
        Ok(target)
    }
}

/// The statements for a call, and what to answer once they have succeeded.
///
/// They are sent even if no row is left to write, because a refusal stands only once the guard has
/// shown that it was made for the table as it is now.
fn transaction(
    target: &Target,
    batch: &Batch<RowAction>,
    owns_session: bool,
) -> (Vec<Statement>, Result<Results, BoxError>) {
    let mut rows = Vec::with_capacity(batch.len());
    let mut results = Vec::with_capacity(batch.len());
    for action in batch.values() {
        match target.row(action) {
            Ok(row) => {
                rows.push(row);
                results.push(Ok(action.outcome()));
            }
            // It will be tried again, so no row may be written ahead of it.
            Err(poison) if ErrorClass::of(&poison) == ErrorClass::Suspected => {
                return (vec![target.table.guard()], Err(poison.into()));
            }
            Err(poison) => results.push(Err(poison.into())),
        }
    }
    (plan::transaction(target, &rows, owns_session), Ok(results))
}
