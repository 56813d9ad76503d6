//! One of the mirror's tables, and the statements that only a mirror needs for it.

use tokio_postgres::Client;
use tokio_postgres::types::Type;
use udsink_cdc::ColumnType;
use udsink_core::BoxError;

use crate::catalog::{Column, Source, Table};
use crate::errors::failure;
use crate::target::{Rules, Target};
use crate::value::{Kind, Zone};

/// A changed key comes as a delete and an insert. A foreign key that follows such a change at the
/// source would take the delete for a real one.
const TRAITS: &str = "
    WITH family AS (
        SELECT $1::regclass AS member UNION SELECT relid FROM pg_partition_tree($1::regclass)
    )
    SELECT $1::regclass::oid AS oid,
        has_table_privilege($1, 'TRUNCATE') AS may_truncate,
        EXISTS (
            SELECT FROM pg_constraint JOIN family ON member IN (conrelid, confrelid)
            WHERE contype = 'f'
        ) AS has_foreign_keys,
        EXISTS (
            SELECT FROM pg_trigger JOIN family ON member = tgrelid
            WHERE NOT tgisinternal AND tgenabled = 'O'
        ) OR EXISTS (
            SELECT FROM pg_constraint JOIN family ON member = confrelid
            WHERE confupdtype NOT IN ('a', 'r')
        ) AS has_side_effects";

#[derive(Debug)]
pub(super) struct MirrorTable {
    pub(super) target: Target,
    pub(super) oid: u32,
    /// For each column.
    pub(super) types: Vec<ColumnType>,
    /// The columns outside the key whose values can be large enough to be left out of an event.
    pub(super) large_columns: Vec<usize>,
    /// In either direction.
    pub(super) has_foreign_keys: bool,
    /// Whether a write would change more than it says, unless it is made as a replica's.
    pub(super) has_side_effects: bool,
    pub(super) may_truncate: bool,
}

impl MirrorTable {
    pub(super) async fn read(client: &Client, name: &str) -> Result<Self, BoxError> {
        let Some(table) = Table::read(client, name).await? else {
            let remedy = "create it as it is at the source, and the stream will go on";
            return Err(format!("the mirror has no table {name}: {remedy}").into());
        };
        let target = Target::new(table, Rules::default())?;
        if target.key.is_empty() {
            let remedy = "add the source's, and the stream will go on";
            return Err(format!("the mirror's table {name} has no primary key: {remedy}").into());
        }
        let traits = client.query_typed_one(TRAITS, &[(&name, Type::TEXT)]).await;
        let traits = traits.map_err(failure)?;
        let columns = &target.table.columns;
        let can_be_large = |&at: &usize| {
            let value_type = &columns[at].value_type;
            let is_long = matches!(
                value_type.kind,
                Kind::Text { .. } | Kind::Bytes | Kind::Json | Kind::Hstore | Kind::Other { .. }
            );
            (is_long || value_type.delimiter.is_some())
                && columns[at].source != Source::Generated
                && !target.key.contains(&at)
        };
        Ok(Self {
            oid: traits.try_get("oid")?,
            types: columns.iter().map(column_type).collect(),
            large_columns: (0..columns.len()).filter(can_be_large).collect(),
            has_foreign_keys: traits.try_get("has_foreign_keys")?,
            has_side_effects: traits.try_get("has_side_effects")?,
            may_truncate: traits.try_get("may_truncate")?,
            target,
        })
    }

    /// For `FROM`. A table's key says nothing of the tables that inherit from it.
    pub(super) fn alone(&self) -> String {
        let table = &self.target.table;
        if table.is_partitioned {
            return table.name.clone();
        }
        format!("ONLY {}", table.name)
    }

    /// The key's columns in the row `t`.
    pub(super) fn key_columns(&self) -> String {
        let column = |&at: &usize| format!("t.{}", self.target.column(at).quoted);
        Vec::from_iter(self.target.key.iter().map(column)).join(", ")
    }

    /// The key's values, where `sent` gives the SQL for each as it was sent, by its place in the key.
    pub(super) fn key_values(&self, sent: impl Fn(usize) -> String) -> String {
        let value = |(place, &at)| self.target.column(at).value_type.cast(&sent(place));
        Vec::from_iter(self.target.key.iter().enumerate().map(value)).join(", ")
    }
}

fn column_type(column: &Column) -> ColumnType {
    let sql = &column.value_type.sql;
    match column.value_type.kind {
        Kind::Integer { .. } | Kind::Numeric { .. } | Kind::Real | Kind::Double | Kind::Money => {
            ColumnType::Number
        }
        Kind::Bytes => ColumnType::Bytes,
        Kind::Json | Kind::Hstore => ColumnType::Json,
        Kind::Date => ColumnType::Date,
        Kind::Interval => ColumnType::Interval,
        // Debezium sends those with a zone as text, so a number for one has no known unit.
        Kind::Timestamp { zone, digits } => ColumnType::Timestamp {
            precision: u8::try_from(digits).ok().filter(|_| zone != Zone::Stored),
        },
        Kind::Time { has_zone } => ColumnType::Time {
            precision: Some(modifier(sql).unwrap_or(6)).filter(|_| !has_zone),
        },
        _ if sql.starts_with("\"bit\"") => ColumnType::Bits {
            length: modifier(&column.value_type.declared),
        },
        _ => ColumnType::Other,
    }
}

/// The number in a type such as `time(3)`.
fn modifier<T: std::str::FromStr>(sql_type: &str) -> Option<T> {
    sql_type.split(['(', ')']).nth(1)?.parse().ok()
}
