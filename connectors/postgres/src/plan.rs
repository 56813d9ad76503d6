//! Puts a call's rows into as few statements as will leave the table as if they had come in turn.

use std::cmp::Ordering;

use foldhash::{HashMap, HashMapExt};

use crate::catalog::Source;
use crate::session::{BEGIN, DURABLE};
use crate::sql;
use crate::statement::Statement;
use crate::target::{Operation, Row, Target};

/// The statements for a transaction that is under way.
#[cfg(feature = "mirror")]
pub(crate) fn statements(target: &Target, rows: &[Row<'_>]) -> Vec<Statement> {
    let statement = |rows: &Vec<&Row<'_>>| sql::statement(target, rows);
    group(target, rows).iter().map(statement).collect()
}

/// A whole transaction, which fails if the table is no longer as it was read.
pub(crate) fn transaction(target: &Target, rows: &[Row<'_>], owns_session: bool) -> Vec<Statement> {
    let groups = group(target, rows);
    // The usual call is one statement. With no `BEGIN` and `COMMIT`, the server answers only once.
    if let [rows] = &*groups
        && owns_session
        && rows[0].operation != Operation::Delete
    {
        return vec![sql::whole_transaction(target, rows)];
    }
    let mut statements = vec![Statement::plain(format!("{BEGIN}; {DURABLE}"))];
    statements.extend(groups.iter().map(|rows| sql::statement(target, rows)));
    statements.push(target.table.guard());
    statements.push(Statement::plain("COMMIT"));
    statements
}

/// A statement may touch a row only once, so a row's next version goes into a later one.
fn group<'a>(target: &Target, rows: &'a [Row<'a>]) -> Vec<Vec<&'a Row<'a>>> {
    let uniform = uniform_columns(target);
    let can_share = |a: &Row<'_>, b: &Row<'_>| {
        let agree = |&at: &usize| a.cells[at].is_present() == b.cells[at].is_present();
        a.operation == b.operation && uniform.iter().all(agree)
    };
    let mut groups: Vec<Vec<&Row<'_>>> = Vec::new();
    let mut last_group_of = HashMap::with_capacity(rows.len());
    for row in rows {
        let key = target.key_of_row(row);
        let previous = key.and_then(|key| last_group_of.get(&key));
        let mut earliest = previous.map_or(0, |group| group + 1);
        // Inserts keep their order too, which the table may record in a serial column.
        if target.is_ordered || row.operation == Operation::Insert {
            earliest = earliest.max(groups.len().saturating_sub(1));
        }
        let found = (earliest..groups.len()).find(|&index| can_share(groups[index][0], row));
        let index = found.unwrap_or(groups.len());
        if found.is_none() {
            groups.push(Vec::new());
        }
        groups[index].push(row);
        last_group_of.extend(key.map(|key| (key, index)));
    }
    if !target.is_ordered {
        // Replicas that lock rows in the same order do not deadlock.
        for rows in &mut groups {
            if rows[0].operation != Operation::Insert {
                rows.sort_unstable_by(|a, b| compare_keys(target, a, b));
            }
        }
    }
    groups
}

/// The columns that a statement's rows must either all have, or all lack.
///
/// A statement cannot spell out an identity's default. It finds a row's absent fields by the row's
/// key, which does not work if a trigger may change the key, or if two keys may be the same.
fn uniform_columns(target: &Target) -> Vec<usize> {
    let is_key_unsure = target.table.rewrites_rows || !target.has_plain_key;
    let is_uniform = |&at: &usize| {
        (is_key_unsure && !target.key.is_empty()) || target.column(at).source != Source::Plain
    };
    (0..target.table.columns.len()).filter(is_uniform).collect()
}

fn compare_keys(target: &Target, a: &Row<'_>, b: &Row<'_>) -> Ordering {
    for &at in &target.key {
        let ordering = a.cells[at].value().cmp(&b.cells[at].value());
        if ordering.is_ne() {
            return ordering;
        }
    }
    Ordering::Equal
}
