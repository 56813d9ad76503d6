//! Reads a table's definition from the catalogue.

use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error, Row};
use udsink_core::connector::{truncate, warn_throttled};
use udsink_core::{BoxError, Poison};

use crate::errors::failure;
use crate::session::BEGIN;
use crate::statement::Statement;
use crate::value::{Encoded, Refusal, ValueType};

const NAME: &str = "
    SELECT c.oid, format('%I.%I', nspname, relname) AS name,
        quote_literal(format('%I.%I', nspname, relname)) AS literal, relkind::text AS kind
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = to_regclass($1)";

const COLUMNS: &str = include_str!("columns.sql");

/// A partition can have indexes and triggers of its own.
const FAMILY: &str = "
    WITH family AS (SELECT $1 AS member UNION SELECT relid::oid FROM pg_partition_tree($1))";

/// An index's expressions are left out of its columns.
const UNIQUE_KEYS: &str = "
    SELECT DISTINCT
        ARRAY(
            SELECT attname::text FROM pg_attribute
            WHERE attrelid = indrelid AND attnum = ANY (indkey[:indnkeyatts - 1]) ORDER BY 1
        ) AS columns,
        indisprimary AND indrelid = $1 AS is_primary,
        indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL AND indrelid = $1
            AS is_plain,
        indisexclusion AS is_exclusion,
        -- PostgreSQL 15 added this column.
        coalesce(to_jsonb(i) -> 'indnullsnotdistinct' = 'true', false) AS are_nulls_equal
    FROM pg_index i JOIN family ON member = indrelid
    WHERE indisunique OR indisexclusion";

/// The three lowest bits of `tgtype` stand for `FOR EACH ROW`, `BEFORE` and `INSERT`.
const TRAITS: &str = "
    , triggers AS (
        SELECT tgtype FROM pg_trigger JOIN family ON member = tgrelid WHERE NOT tgisinternal
    )
    SELECT EXISTS (SELECT FROM triggers) AS has_triggers,
        EXISTS (SELECT FROM triggers WHERE tgtype & 7 = 7) AS rewrites_rows,
        EXISTS (
            SELECT FROM pg_constraint JOIN family ON member = conrelid
            WHERE confrelid IN (SELECT member FROM family)
        ) AS refers_to_itself,
        (SELECT relrowsecurity FROM pg_class WHERE oid = $1) AS has_row_security";

/// What the error of a [guard](Table::guard) says.
const CHANGED: &str = "udsink: the table has changed";

#[derive(Debug)]
pub(crate) struct Table {
    /// With its schema, and quoted for SQL.
    pub(crate) name: String,
    pub(crate) is_partitioned: bool,
    pub(crate) columns: Vec<Column>,
    pub(crate) unique_keys: Vec<UniqueKey>,
    pub(crate) has_triggers: bool,
    /// Whether a trigger can change a row that is about to be inserted.
    pub(crate) rewrites_rows: bool,
    pub(crate) refers_to_itself: bool,
    pub(crate) has_row_security: bool,
    guard: String,
}

#[derive(Debug)]
pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) quoted: String,
    pub(crate) value_type: ValueType,
    pub(crate) source: Source,
    /// As SQL.
    pub(crate) default: Option<String>,
    pub(crate) is_not_null: bool,
    /// Whether a `CHECK` or a domain restricts it.
    pub(crate) is_checked: bool,
}

/// Where a column's values come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Plain,
    IdentityByDefault,
    IdentityAlways,
    Generated,
}

/// A unique index, or an exclusion constraint.
#[derive(Debug)]
pub(crate) struct UniqueKey {
    pub(crate) columns: Vec<String>,
    pub(crate) is_primary: bool,
    /// Whether `ON CONFLICT` can name it by its columns alone.
    pub(crate) is_plain: bool,
    pub(crate) is_exclusion: bool,
    pub(crate) are_nulls_equal: bool,
}

impl Table {
    /// Reads the table that SQL would find under this name, in a transaction of its own. Gives
    /// `None` if there is no such table.
    pub(crate) async fn read(client: &Client, name: &str) -> Result<Option<Self>, BoxError> {
        client.batch_execute(BEGIN).await.map_err(failure)?;
        let table = Self::describe(client, name).await;
        let table = table
            .map_err(|error| format!("cannot read the definition of {name}: {}", failure(error)))?;
        client.batch_execute("COMMIT").await.map_err(failure)?;
        Ok(table)
    }

    async fn describe(client: &Client, name: &str) -> Result<Option<Self>, Error> {
        let found = client.query_typed_opt(NAME, &[(&name, Type::TEXT)]).await?;
        let Some(found) = found else {
            return Ok(None);
        };
        let kind: &str = found.try_get("kind")?;
        if !matches!(kind, "r" | "p") {
            return Ok(None);
        }

        // The stamp comes first, so that a change during the other queries makes the guard fail.
        let stamp_sql = stamp(found.try_get("literal")?);
        let stamp_query = format!("SELECT quote_literal({stamp_sql})");
        let stamp = client.query_typed_one(&stamp_query, &[]).await?;
        let stamp: &str = stamp.try_get(0)?;

        let oid: u32 = found.try_get("oid")?;
        let oid = [(&oid as _, Type::OID)];
        let columns = client.query_typed(COLUMNS, &oid).await?;
        let keys_query = format!("{FAMILY} {UNIQUE_KEYS}");
        let keys = client.query_typed(&keys_query, &oid).await?;
        let traits_query = format!("{FAMILY} {TRAITS}");
        let traits = client.query_typed_one(&traits_query, &oid).await?;
        Ok(Some(Self {
            name: found.try_get("name")?,
            is_partitioned: kind == "p",
            columns: columns.iter().map(Column::new).collect::<Result<_, _>>()?,
            unique_keys: keys.iter().map(UniqueKey::new).collect::<Result<_, _>>()?,
            has_triggers: traits.try_get("has_triggers")?,
            rewrites_rows: traits.try_get("rewrites_rows")?,
            refers_to_itself: traits.try_get("refers_to_itself")?,
            has_row_security: traits.try_get("has_row_security")?,
            guard: format!(
                "SELECT (CASE {stamp_sql} WHEN {stamp} THEN '0' ELSE '{CHANGED}' END)::int"
            ),
        }))
    }

    /// A statement that fails if the table is no longer as it was read.
    ///
    /// It is sent with a transaction's writes, so it needs no round trip. It runs once they have
    /// locked the table, which keeps its answer true. Plain SQL cannot raise an error, so it makes a
    /// cast fail.
    pub(crate) fn guard(&self) -> Statement {
        Statement {
            keeps_plan: true,
            ..Statement::plain(&self.guard)
        }
    }

    /// Whether a migration explains the error with which a transaction has ended.
    pub(crate) async fn has_changed(&self, client: &Client, error: &Error) -> bool {
        match error.as_db_error() {
            Some(error) if error.message().contains(CHANGED) => true,
            // A statement that failed has kept the guard from running.
            Some(_) => {
                let answer = client.batch_execute(&self.guard).await;
                answer.is_err_and(|error| error.as_db_error().is_some())
            }
            None => false,
        }
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }
}

/// An expression whose value changes with any column, and with the set of things that depend on the
/// table: its indexes, constraints, triggers and partitions. `xmin` is the transaction that last
/// wrote a row of the catalogue.
fn stamp(literal: &str) -> String {
    let table = format!("{literal}::regclass");
    format!(
        "concat({table}::oid, ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = {table}), \
        (SELECT sum(objid::int8) FROM pg_depend \
        WHERE refclassid = 'pg_class'::regclass AND refobjid = {table}))"
    )
}

impl Column {
    fn new(row: &Row) -> Result<Self, Error> {
        let source = match row.try_get("identity")? {
            "a" => Source::IdentityAlways,
            "d" => Source::IdentityByDefault,
            _ if row.try_get("is_generated")? => Source::Generated,
            _ => Source::Plain,
        };
        Ok(Self {
            name: row.try_get("name")?,
            quoted: row.try_get("quoted")?,
            value_type: ValueType::new(row)?,
            source,
            default: row.try_get("default")?,
            is_not_null: row.try_get("is_not_null")?,
            is_checked: row.try_get("is_checked")?,
        })
    }

    /// Encodes a value that is given as valid JSON. `null` gives `None`.
    #[inline]
    pub(crate) fn encode<'a>(&self, json: &'a str) -> Result<Option<Encoded<'a>>, Poison> {
        if json == "null" {
            return Ok(None);
        }
        let value = self.value_type.encode(json);
        value
            .map(Some)
            .map_err(|refusal| self.refuse(json, refusal))
    }

    pub(crate) fn refuse(&self, value: &str, refusal: Refusal) -> Poison {
        let name = &self.quoted;
        let poison = |why| {
            let declared = &self.value_type.declared;
            let value = truncate(value, 100);
            Poison::new(format!(
                "the column {name} ({declared}) cannot take {value}: {why}"
            ))
        };
        match refusal {
            Refusal::Value(why) => poison(why).kind("invalid_value"),
            Refusal::Table { why, kind } => {
                warn_throttled!("the column {name} refuses a message: {why}");
                poison(why).kind(kind).suspected()
            }
        }
    }
}

impl UniqueKey {
    fn new(row: &Row) -> Result<Self, Error> {
        Ok(Self {
            columns: row.try_get("columns")?,
            is_primary: row.try_get("is_primary")?,
            is_plain: row.try_get("is_plain")?,
            is_exclusion: row.try_get("is_exclusion")?,
            are_nulls_equal: row.try_get("are_nulls_equal")?,
        })
    }
}
