//! Writes a call's rows in one transaction, by the latest that is known of the table.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use tokio::task;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Error};
use udsink_core::{Batch, BoxError, ErrorClass, Item, Outcome, Poison};

use crate::action::RowAction;
use crate::catalog::Table;
use crate::database::{BEGIN, DURABLE, Database, pipeline, release_if_sound};
use crate::errors::classify;
use crate::plan;
use crate::statement::Statement;
use crate::target::{Rules, Target};

/// The guard notices most migrations at once. This bounds the wait for the rest, such as a new
/// index on one partition, or a domain's new default.
const MAX_AGE: Duration = Duration::from_secs(60);

/// How often one call starts again because the table has changed.
const MAX_ATTEMPTS: usize = 3;

/// The order key that all messages share while they must be written one after the other.
const ONE_KEY: u64 = 0;

/// What became of each message.
pub(crate) type Results = Vec<Result<Outcome, BoxError>>;

pub(crate) struct Writer {
    database: Database,
    table: String,
    rules: Rules,
    known: RwLock<Option<Known>>,
    /// The tasks that began to convert their batch before the table was known.
    early_tasks: Mutex<HashSet<Option<task::Id>>>,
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
            early_tasks: Mutex::default(),
        }
    }

    /// Connects, and reads the table's definition.
    pub(crate) async fn check(&self) -> Result<(), BoxError> {
        let lease = self.database.lease().await?;
        self.read_table(&lease.client).await?;
        lease.release();
        Ok(())
    }

    /// Until the table is known, it has to be taken for one in which no row may overtake another.
    /// That then holds for the whole batch, or two versions of a row could get different order keys.
    pub(crate) fn admit(&self, mut action: RowAction) -> RowAction {
        let task = task::try_id();
        let is_ordered = self
            .known
            .read()
            .as_ref()
            .map(|known| known.target.is_ordered);
        let mut early_tasks = self.early_tasks.lock();
        match is_ordered {
            Some(is_ordered) => action.may_overtake = !is_ordered && !early_tasks.contains(&task),
            None => {
                early_tasks.insert(task);
            }
        }
        action
    }

    /// A task converts a whole batch before it starts a call.
    pub(crate) fn end_admission(&self) {
        self.early_tasks.lock().remove(&task::try_id());
    }

    /// Messages with different keys may be written at the same time.
    pub(crate) fn order_key(&self, item: &Item<RowAction>) -> Option<u64> {
        let known = self.known.read();
        let Some(known) = known.as_ref().filter(|_| item.value.may_overtake) else {
            return Some(ONE_KEY);
        };
        known.target.key_of_action(&item.value).or_else(|| {
            let mut hasher = DefaultHasher::new();
            item.datum.ordering_key()?.hash(&mut hasher);
            Some(hasher.finish())
        })
    }

    pub(crate) async fn write(&self, batch: &Batch<RowAction>) -> Result<Results, BoxError> {
        let lease = self.database.lease().await?;
        let written = self.write_on(&lease.client, batch).await;
        release_if_sound(lease, &written);
        written
    }

    async fn write_on(
        &self,
        client: &Client,
        batch: &Batch<RowAction>,
    ) -> Result<Results, BoxError> {
        let mut known = self.recent_target();
        for _ in 0..MAX_ATTEMPTS {
            let target = match known.take() {
                Some(target) => target,
                None => self.read_table(client).await?,
            };
            let (statements, results) = transaction(&target, batch);
            match pipeline(client, &statements).await {
                Ok(()) => return results,
                Err(error) if target.table.has_changed(client, &error).await => {}
                Err(error) if may_have_overtaken(&target, batch, &error) => {
                    return Err(Poison::new(error).kind("constraint").suspected().into());
                }
                Err(error) => return Err(classify(error)),
            }
        }
        Err(format!("the definition of {} keeps changing", self.table).into())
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

/// A batch that came before a new unique key was noticed is already being written in any order. So
/// a value that is taken may only be waiting for an earlier message to free it.
fn may_have_overtaken(target: &Target, batch: &Batch<RowAction>, error: &Error) -> bool {
    let is_taken = matches!(
        error.code(),
        Some(&SqlState::UNIQUE_VIOLATION | &SqlState::EXCLUSION_VIOLATION)
    );
    is_taken && target.is_ordered && batch.first().value.may_overtake
}

/// The statements for a call, and what to answer once they have succeeded.
///
/// They are sent even if no row is left to write, because a refusal stands only once the guard has
/// shown that it was made for the table as it is now.
fn transaction(
    target: &Target,
    batch: &Batch<RowAction>,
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
    let mut statements = vec![Statement::plain(format!("{BEGIN}; {DURABLE}"))];
    statements.extend(plan::statements(target, &rows));
    statements.push(target.table.guard());
    statements.push(Statement::plain("COMMIT"));
    (statements, Ok(results))
}
