//! Writes the statement for a group of rows. Every name in it comes from the catalogue.
//!
//! Each column's values are one parameter, and `input` has them as rows: `v3` is the value for the
//! column at position 3. If only some of the rows have that field, `has3` says which.

use crate::catalog::Source;
use crate::session::DURABLE;
use crate::statement::{Array, Statement};
use crate::target::{Operation, Row, Target};

/// How many of a statement's rows have a field.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Presence {
    All,
    Some,
    None,
}

struct Builder<'a> {
    target: &'a Target,
    /// For each of the table's columns.
    presence: Vec<Presence>,
    /// The query that gives the rows.
    input: String,
}

/// The rows must have the same operation, and different keys.
pub(crate) fn statement(target: &Target, rows: &[&Row<'_>]) -> Statement {
    statement_if(target, rows, "true")
}

/// A [`statement`] that is a whole transaction: it runs the table's guard, and commits durably.
///
/// A delete cannot be one, because it may end without reading its input, and so without the guard.
pub(crate) fn whole_transaction(target: &Target, rows: &[&Row<'_>]) -> Statement {
    let guard = target.table.guard().sql;
    let condition = format!("({guard}) = 0 AND ({DURABLE}) <> ''");
    statement_if(target, rows, &condition)
}

/// The server evaluates `condition` once, when it has locked the table and before it writes.
fn statement_if(target: &Target, rows: &[&Row<'_>], condition: &str) -> Statement {
    let mut presence = Vec::new();
    let mut arrays = Vec::new();
    let mut lists = Vec::new();
    for at in 0..target.table.columns.len() {
        let cells = || rows.iter().map(|row| &row.cells[at]);
        let count = cells().filter(|cell| cell.is_present()).count();
        if count == 0 {
            presence.push(Presence::None);
            continue;
        }
        let sent_as = &target.column(at).value_type.sent_as;
        arrays.push(Array::new(sent_as, cells().map(|cell| cell.value())));
        lists.push(format!("unnest(${}::{sent_as}[]) AS v{at}", arrays.len()));
        if count == rows.len() {
            presence.push(Presence::All);
            continue;
        }
        presence.push(Presence::Some);
        arrays.push(Array::of_flags(cells().map(|cell| cell.is_present())));
        lists.push(format!("unnest(${}::bool[]) AS has{at}", arrays.len()));
    }
    if lists.is_empty() {
        lists.push(format!("generate_series(1, {})", rows.len()));
    }
    let builder = Builder {
        target,
        presence,
        // In a select list, `unnest` hands on each row at once. After `FROM`, it stores them first.
        input: format!(
            "WITH input AS (SELECT {} WHERE {condition})",
            lists.join(", ")
        ),
    };
    let (sql, searches_table) = match rows[0].operation {
        Operation::Insert => (builder.insert(&[]), false),
        Operation::Upsert => {
            let from_old = builder.columns(|at| builder.needs_old_value(at));
            (builder.upsert(&from_old), !from_old.is_empty())
        }
        Operation::Delete => (builder.delete(), true),
    };
    Statement {
        sql,
        arrays,
        keeps_plan: !searches_table,
    }
}

impl Builder<'_> {
    /// An absent field gets its default, unless its column is among `from_old` and the row exists.
    fn insert(&self, from_old: &[usize]) -> String {
        let Self { target, input, .. } = self;
        let table = &target.table.name;
        let columns =
            self.columns(|at| self.presence[at] != Presence::None || from_old.contains(&at));
        if columns.is_empty() {
            return format!("{input} INSERT INTO {table} SELECT FROM input");
        }
        let names = list(&columns, |at| self.name(at).into());
        let values = list(&columns, |at| self.proposed(at, from_old.contains(&at)));
        let mut sql = format!(
            "{input} INSERT INTO {table} AS t ({names}) OVERRIDING SYSTEM VALUE \
            SELECT {values} FROM input"
        );
        if !from_old.is_empty() {
            let old = list(from_old, |at| format!("t.{} AS old{at}", self.name(at)));
            sql += &format!(
                " LEFT JOIN LATERAL (SELECT true AS is_found, {old} FROM {} AS t WHERE {} \
                FOR NO KEY UPDATE) AS old ON true",
                self.table_alone(),
                self.has_key()
            );
        }
        sql
    }

    fn upsert(&self, from_old: &[usize]) -> String {
        let target = self.target;
        let insert = self.insert(from_old);
        let key = list(&target.key, |at| self.name(at).into());
        let set = self.columns(|at| {
            let can_change = target.column(at).source != Source::IdentityAlways;
            can_change && self.presence[at] != Presence::None && !target.key.contains(&at)
        });
        if set.is_empty() || target.rules.keeps_first {
            return format!("{insert} ON CONFLICT ({key}) DO NOTHING");
        }

        let assignments = list(&set, |at| {
            format!("{} = {}", self.name(at), self.updated(at))
        });
        // A redelivery changes nothing, so it fires no trigger and leaves no dead row. Unlike `<>`,
        // this function works for every type, and tells 1.0 from 1.00.
        let old = list(&set, |at| {
            self.comparable(at, &format!("t.{}", self.name(at)))
        });
        let new = list(&set, |at| self.comparable(at, &self.updated(at)));
        let mut condition = format!("record_image_ne(ROW({old}), ROW({new}))");
        if let Some(at) = target.version {
            let version = format!("excluded.{}", self.name(at));
            condition = format!("{} AND {condition}", self.is_not_older(at, &version));
        }
        format!("{insert} ON CONFLICT ({key}) DO UPDATE SET {assignments} WHERE {condition}")
    }

    fn delete(&self) -> String {
        let mut condition = self.has_key();
        if let Some(at) = self.target.version {
            condition = format!("{condition} AND {}", self.is_not_older(at, &self.value(at)));
        }
        let table = self.table_alone();
        format!(
            "{} DELETE FROM {table} AS t USING input WHERE {condition}",
            self.input
        )
    }

    /// PostgreSQL checks the proposed row before it looks for a conflict. So even for an update,
    /// an absent field needs a value that passes, and should not use up a sequence's number.
    fn needs_old_value(&self, at: usize) -> bool {
        if self.presence[at] == Presence::All {
            return false;
        }
        let table = &self.target.table;
        let column = self.target.column(at);
        let is_default_unfit = match &column.default {
            Some(default) => default.contains("nextval("),
            None => column.is_not_null,
        };
        let is_row_examined = table.rewrites_rows
            || table.has_row_security
            || table.is_partitioned
            || table
                .columns
                .iter()
                .any(|other| other.source == Source::Generated);
        column.source == Source::Plain && (is_default_unfit || column.is_checked || is_row_examined)
    }

    /// A column's value in the row that is proposed for insertion.
    fn proposed(&self, at: usize, uses_old: bool) -> String {
        if self.presence[at] == Presence::All {
            return self.value(at);
        }
        let column = self.target.column(at);
        let mut sql = String::from("CASE");
        if self.presence[at] == Presence::Some {
            sql += &format!(" WHEN has{at} THEN {}", self.value(at));
        }
        if uses_old {
            sql += &format!(" WHEN is_found THEN old{at}");
        }
        let default = column.default.as_deref().unwrap_or("NULL");
        format!("{sql} ELSE ({default})::{} END", column.value_type.sql)
    }

    /// A column's value after an update.
    fn updated(&self, at: usize) -> String {
        let name = self.name(at);
        if self.presence[at] == Presence::All {
            return format!("excluded.{name}");
        }
        // `ON CONFLICT` cannot see the input's row, so it looks for it in a hashed set of keys.
        let key = list(&self.target.key, |at| format!("excluded.{}", self.name(at)));
        let keys = list(&self.target.key, |at| self.value(at));
        format!(
            "CASE WHEN ({key}) IN (SELECT {keys} FROM input WHERE has{at}) \
            THEN excluded.{name} ELSE t.{name} END"
        )
    }

    fn comparable(&self, at: usize, value: &str) -> String {
        format!("({value})::{}", self.target.column(at).value_type.sql)
    }

    fn has_key(&self) -> String {
        let is_equal = |&at: &usize| format!("t.{} = {}", self.name(at), self.value(at));
        Vec::from_iter(self.target.key.iter().map(is_equal)).join(" AND ")
    }

    fn is_not_older(&self, at: usize, version: &str) -> String {
        let name = self.name(at);
        format!("(t.{name} IS NULL OR t.{name} <= {version})")
    }

    /// A table's key says nothing of the tables that inherit from it.
    fn table_alone(&self) -> String {
        let table = &self.target.table;
        if table.is_partitioned {
            return table.name.clone();
        }
        format!("ONLY {}", table.name)
    }

    fn value(&self, at: usize) -> String {
        let value_type = &self.target.column(at).value_type;
        value_type.cast(&format!("input.v{at}"))
    }

    fn name(&self, at: usize) -> &str {
        &self.target.column(at).quoted
    }

    fn columns(&self, is_wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        (0..self.presence.len())
            .filter(|&at| is_wanted(at))
            .collect()
    }
}

fn list(columns: &[usize], item: impl Fn(usize) -> String) -> String {
    Vec::from_iter(columns.iter().map(|&at| item(at))).join(", ")
}
