//! Applies one call's changes, in a transaction that holds a lock for each of their tables.

use std::collections::{BTreeMap, HashSet};

use futures_util::future::join_all;
use tokio_postgres::SimpleQueryMessage;
use udsink_cdc::{Change, Operation};
use udsink_core::{BoxError, ErrorClass};

use super::carried::Carried;
use super::cells::Cells;
use super::fault::{Fault, GRANT_REPLICA};
use super::positions::{self, KEY_SETTINGS};
use super::record::Record;
use super::table::MirrorTable;
use crate::connection::Connection;
use crate::plan;
use crate::session::{BEGIN, DURABLE};
use crate::statement::Statement;
use crate::target::{self, Row};

/// A replica's writes fire no triggers, and so check no foreign keys. The source has done both.
const BECOME_REPLICA: &str = "DO $$ BEGIN SET LOCAL session_replication_role = replica; \
    EXCEPTION WHEN insufficient_privilege THEN NULL; END $$; \
    SET CONSTRAINTS ALL DEFERRED; \
    SHOW session_replication_role";

/// What became of a change: whether it was applied and not outdated, or else its poison.
pub(super) type Applied = Result<bool, BoxError>;

pub(super) struct Transaction<'a> {
    client: &'a Connection,
    tables: Vec<&'a MirrorTable>,
    /// Whether foreign keys are checked, so that one table's changes may not overtake another's.
    is_ordered: bool,
    /// What has yet to be sent.
    statements: Vec<Statement>,
    results: Vec<Applied>,
    carried: Carried,
}

/// A change that has been read by its table's definition.
struct Step<'a> {
    /// Its place in the call.
    index: usize,
    change: &'a Change,
    table: &'a MirrorTable,
    cells: Cells<'a>,
    /// Whether it is a delete that may be the first half of a changed key.
    may_change_key: bool,
}

impl<'a> Transaction<'a> {
    pub(super) async fn begin(
        client: &'a Connection,
        mut tables: Vec<&'a MirrorTable>,
        carried: Carried,
    ) -> Result<Self, Fault> {
        // Replicas that take their locks in the same order do not deadlock.
        tables.sort_by_key(|table| table.oid);
        let mut sql = format!("{BEGIN}; {DURABLE}; {KEY_SETTINGS}");
        for table in &tables {
            let oid = table.oid;
            sql += &format!("; SELECT pg_advisory_xact_lock(hashtext('udsink'), {oid}::oid::int)");
        }
        let has_foreign_keys = tables.iter().any(|table| table.has_foreign_keys);
        let with_side_effects = tables.iter().find(|table| table.has_side_effects);
        if has_foreign_keys || with_side_effects.is_some() {
            sql += &format!("; {BECOME_REPLICA}");
        }
        let answers = client.simple_query(&sql).await?;
        let is_replica = answers.iter().any(|answer| {
            matches!(answer, SimpleQueryMessage::Row(row) if row.get(0) == Some("replica"))
        });
        if let Some(table) = with_side_effects.filter(|_| !is_replica) {
            return Err(Fault::other(format!(
                "{} has triggers, or foreign keys with an action ON UPDATE, which would make the \
                 mirror differ from the source: {GRANT_REPLICA}",
                table.target.table.name
            )));
        }
        Ok(Self {
            client,
            tables,
            is_ordered: has_foreign_keys && !is_replica,
            statements: Vec::new(),
            results: Vec::new(),
            carried,
        })
    }

    /// Applies the changes, and commits.
    pub(super) async fn run(
        mut self,
        changes: &[(&'a Change, &'a MirrorTable)],
    ) -> Result<(Vec<Applied>, Carried), Fault> {
        // Most calls are one group. A step that reads the table starts another.
        let mut group = Vec::with_capacity(changes.len());
        for step in self.steps(changes)? {
            let is_truncate = step.change.operation() == Operation::Truncate;
            if is_truncate || step.may_change_key {
                self.apply(std::mem::take(&mut group)).await?;
                self.send().await?;
            }
            if is_truncate {
                self.results[step.index] = Ok(self.truncate(&step).await?);
            } else {
                group.push(step);
            }
        }
        self.apply(group).await?;
        let guards = self.tables.iter().map(|table| table.target.table.guard());
        self.statements.extend(guards);
        self.statements.push(Statement::plain("COMMIT"));
        self.send().await?;
        Ok((self.results, self.carried))
    }

    fn steps(&mut self, changes: &[(&'a Change, &'a MirrorTable)]) -> Result<Vec<Step<'a>>, Fault> {
        let mut steps = Vec::with_capacity(changes.len());
        for (index, &(change, table)) in changes.iter().enumerate() {
            match Cells::new(change, table) {
                Ok(cells) => {
                    steps.push(Step {
                        index,
                        change,
                        table,
                        cells,
                        may_change_key: false,
                    });
                    self.results.push(Ok(false));
                }
                Err(error) if ErrorClass::of(&*error) == ErrorClass::Poison => {
                    self.results.push(Err(error));
                }
                // It will be tried again, so no change may be written ahead of it.
                Err(error) => return Err(Fault::Other(error)),
            }
        }
        mark_possible_key_changes(&mut steps);
        Ok(steps)
    }

    async fn send(&mut self) -> Result<(), Fault> {
        let statements = std::mem::take(&mut self.statements);
        Ok(self.client.pipeline(&statements).await?)
    }

    async fn truncate(&mut self, step: &Step<'_>) -> Result<bool, Fault> {
        let position = step.change.position();
        let mut record = Record::new(String::new());
        record.history = positions::read_truncates(self.client, step.table).await?;
        if !super::record::is_news(&record.history, position) {
            return Ok(false);
        }
        record.is_stored = record.history.current().is_some();
        record.history.record(position);
        let truncate = positions::truncate(self.client, step.table, position).await?;
        self.statements = vec![truncate, positions::write(step.table, &[&record])?];
        self.send().await?;
        Ok(true)
    }

    /// Reads the rows' records, and makes the statements for the changes that are not outdated.
    async fn apply(&mut self, steps: Vec<Step<'a>>) -> Result<(), Fault> {
        let mut by_table = BTreeMap::<u32, Vec<Step>>::new();
        for step in steps {
            by_table.entry(step.table.oid).or_default().push(step);
        }
        let read = async |steps: &Vec<Step<'_>>| {
            let rows = Vec::from_iter(steps.iter().map(|step| &step.cells));
            positions::read(self.client, steps[0].table, &rows).await
        };
        let mut reads = Vec::new();
        for steps in by_table.values() {
            reads.push(read(steps));
        }
        let found = join_all(reads).await;

        let mut writes = Vec::new();
        for (steps, records) in by_table.into_values().zip(found) {
            let table = steps[0].table;
            let mut records = records?;
            let mut rows = Vec::with_capacity(steps.len());
            for (mut step, &place) in steps.into_iter().zip(&records.places) {
                self.carried.fill(table, step.change, &mut step.cells);
                let row = match records.table.admits(step.change.position()) {
                    Ok(true) => records.rows[place].apply(step.change, step.cells, &table.target),
                    Ok(false) => Ok(None),
                    Err(poison) => Err(poison),
                };
                match row {
                    Ok(Some(row)) => {
                        if step.may_change_key {
                            // It starts its group, so the table has every change before it.
                            self.carried
                                .remember(self.client, table, step.change, &row.cells)
                                .await?;
                        }
                        self.results[step.index] = Ok(true);
                        rows.push((step.index, place, row));
                    }
                    Ok(None) => {}
                    Err(poison) => self.results[step.index] = Err(poison.into()),
                }
            }
            if !self.is_ordered && !table.target.is_ordered {
                drop_overwritten(&mut rows, records.rows.len());
            }
            writes.extend(rows.into_iter().map(|(index, _, row)| (index, table, row)));
            let changed = Vec::from_iter(records.rows.iter().filter(|record| record.is_changed));
            if !changed.is_empty() {
                self.statements.push(positions::write(table, &changed)?);
            }
        }
        self.plan(writes);
        Ok(())
    }

    /// `writes` has each table's rows together, with their places in the call.
    fn plan(&mut self, mut writes: Vec<(usize, &MirrorTable, Row<'_>)>) {
        if self.is_ordered {
            writes.sort_by_key(|&(index, ..)| index);
        }
        let mut writes = writes.into_iter().peekable();
        while let Some((_, table, row)) = writes.next() {
            let mut rows = vec![row];
            while let Some((.., row)) = writes.next_if(|(_, next, _)| next.oid == table.oid) {
                rows.push(row);
            }
            self.statements
                .extend(plan::statements(&table.target, &rows));
        }
    }
}

/// Debezium marks a changed key's delete with a header, but headers can get lost on the way. So a
/// delete also counts if its insert is in this call, or can still come because nothing newer has.
fn mark_possible_key_changes(steps: &mut [Step<'_>]) {
    let mut partial_rows = HashSet::new();
    let mut newest = BTreeMap::new();
    for step in steps.iter_mut().rev() {
        let position = step.change.position();
        let id = (step.table.oid, position.lsn());
        if !step.cells.unchanged.is_empty() {
            partial_rows.insert(id);
        }
        let place = (position.reached(), position.lsn());
        let newest = newest.entry(step.table.oid).or_insert(place);
        *newest = place.max(*newest);
        step.may_change_key = step.change.operation() == Operation::Delete
            && !step.table.large_columns.is_empty()
            && (step.change.changes_key() || partial_rows.contains(&id) || place == *newest);
    }
}

/// A statement can touch a row once, so a busy row would take one for each of its changes. This
/// drops an upsert if the row's next change replaces all that it sets.
fn drop_overwritten(rows: &mut Vec<(usize, usize, Row<'_>)>, key_count: usize) {
    if key_count >= rows.len() {
        return;
    }
    let mut next: Vec<Option<&Row>> = vec![None; key_count];
    let mut is_needed = Vec::with_capacity(rows.len());
    for (_, key, row) in rows.iter().rev() {
        let is_overwritten = next[*key].is_some_and(|next| {
            let mut pairs = row.cells.iter().zip(&next.cells);
            row.operation == target::Operation::Upsert
                && (next.operation == target::Operation::Delete
                    || pairs.all(|(old, new)| new.is_present() || !old.is_present()))
        });
        if !is_overwritten {
            next[*key] = Some(row);
        }
        is_needed.push(!is_overwritten);
    }
    rows.retain(|_| is_needed.pop().unwrap_or(true));
}
