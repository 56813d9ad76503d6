//! The table `udsink_positions`, which has a record for each row that the mirror has written or
//! deleted. It is stored data: `positions.sql` describes its format.

use std::collections::HashMap;

use tokio_postgres::Client;
use tokio_postgres::types::Type;
use udsink_cdc::{History, Position};
use udsink_core::BoxError;

use super::cells::Cells;
use super::fault::Fault;
use super::record::Record;
use super::table::MirrorTable;
use crate::errors::failure;
use crate::session::BEGIN;
use crate::statement::{Array, Statement};

const FORMAT: i16 = 1;

/// A key's text must not depend on the server's or the role's settings.
pub(super) const KEY_SETTINGS: &str = "SET LOCAL timezone = 'UTC'; SET LOCAL datestyle = 'ISO'; \
    SET LOCAL intervalstyle = 'postgres'; SET LOCAL bytea_output = 'hex'; \
    SET LOCAL extra_float_digits = 1";

/// The records of some of one table's rows.
#[derive(Debug, Default)]
pub(super) struct Records {
    /// That of the table's truncates.
    pub(super) table: History,
    /// One for each different key.
    pub(super) rows: Vec<Record>,
    /// For each row that was asked for, its place in `rows`.
    pub(super) places: Vec<usize>,
}

/// Looks first, so that a user who may not create tables can use one that an administrator made.
pub(super) async fn create_if_missing(client: &Client) -> Result<(), BoxError> {
    let sql = "SELECT WHERE to_regclass('udsink_positions') IS NOT NULL";
    if client
        .query_typed_opt(sql, &[])
        .await
        .map_err(failure)?
        .is_some()
    {
        return Ok(());
    }
    let lock = "SELECT pg_advisory_xact_lock(hashtext('udsink_positions'))";
    let sql = format!("{BEGIN}; {lock}; {}; COMMIT", include_str!("positions.sql"));
    client.batch_execute(&sql).await.map_err(|error| {
        let remedy = "let the sink's user create tables in the first schema of its search_path";
        let cause = failure(error);
        format!("cannot create the table udsink_positions: {cause}: {remedy}").into()
    })
}

/// Reads the records for these rows. The server spells each key, so that it has one text.
pub(super) async fn read(
    client: &Client,
    table: &MirrorTable,
    rows: &[&Cells<'_>],
) -> Result<Records, Fault> {
    let mut arrays = Vec::new();
    let mut lists = Vec::new();
    for (place, &at) in table.target.key.iter().enumerate() {
        let values = rows.iter().map(|row| row.values[at].value());
        arrays.push(Array::new(
            &table.target.column(at).value_type.sent_as,
            values,
        ));
        lists.push(format!("unnest(${}) AS key{place}", arrays.len()));
    }
    let are_partial = rows.iter().map(|row| !row.unchanged.is_empty());
    arrays.push(Array::of_flags(are_partial));
    lists.push(format!("unnest(${}) AS is_partial", arrays.len()));

    let values = table.key_values(|place| format!("input.key{place}"));
    // `LIMIT` makes each key one look-up in the index, however stale the statistics are.
    let sql = format!(
        "SELECT input.key, p.format, p.history, p.kept,
            CASE WHEN input.is_partial OR p.kept IS NOT NULL
                THEN (SELECT true FROM {alone} AS t WHERE ({columns}) = ({values})) END
        FROM (
            SELECT *, ROW({values})::text COLLATE \"C\" AS key
            FROM (SELECT generate_series(1, {len}) AS place, {lists}) AS input OFFSET 0
        ) AS input
        LEFT JOIN LATERAL (
            SELECT * FROM udsink_positions WHERE relation = {oid}::oid AND key = input.key LIMIT 1
        ) AS p ON true
        ORDER BY input.place",
        alone = table.alone(),
        columns = table.key_columns(),
        len = rows.len(),
        lists = lists.join(", "),
        oid = table.oid,
    );
    let parameters = Vec::from_iter(arrays.iter().map(Array::parameter));
    let (history, found) = tokio::join!(
        read_truncates(client, table),
        client.query_typed(&sql, &parameters)
    );
    let mut records = Records {
        table: history?,
        ..Records::default()
    };
    let found = found?;
    let mut places = HashMap::with_capacity(found.len());
    for row in &found {
        let key: &str = row.try_get(0)?;
        let place = *places.entry(key).or_insert(records.rows.len());
        if place == records.rows.len() {
            let mut record = Record::new(key.into());
            if let Some(format) = row.try_get(1)? {
                record.is_stored = true;
                record.history = parse(format, row.try_get(2)?)?;
                if let Some(kept) = row.try_get(3)? {
                    record.kept = parse(format, kept)?;
                }
            }
            records.rows.push(record);
        }
        records.rows[place].is_row_there |= row.try_get::<_, Option<bool>>(4)?.is_some();
        records.places.push(place);
    }
    Ok(records)
}

pub(super) async fn read_truncates(client: &Client, table: &MirrorTable) -> Result<History, Fault> {
    let sql = "SELECT format, history FROM udsink_positions WHERE relation = $1 AND key = ''";
    match client
        .query_typed_opt(sql, &[(&table.oid, Type::OID)])
        .await?
    {
        Some(row) => parse(row.try_get(0)?, row.try_get(1)?),
        None => Ok(History::default()),
    }
}

fn parse<T: serde::de::DeserializeOwned>(format: i16, json: &str) -> Result<T, Fault> {
    if format != FORMAT {
        let remedy = "run the release that wrote it, or a later one";
        return Err(Fault::other(format!(
            "udsink_positions has the format {format}, and this sink knows {FORMAT}: {remedy}"
        )));
    }
    serde_json::from_str(json)
        .map_err(|error| Fault::other(format!("udsink_positions has a damaged row: {error}")))
}

pub(super) fn write(table: &MirrorTable, records: &[&Record]) -> Result<Statement, Fault> {
    let mut texts = Vec::with_capacity(records.len());
    for record in records {
        let position = record.history.current().map_or(0, Position::reached);
        let history = serde_json::to_string(&record.history).map_err(Fault::other)?;
        let kept = (!record.kept.is_empty()).then(|| serde_json::to_string(&record.kept));
        let kept = kept.transpose().map_err(Fault::other)?;
        texts.push([Some(position.to_string()), Some(history), kept]);
    }
    let keys = Array::of_texts(records.iter().map(|record| Some(&*record.key)));
    let column = |at: usize| Array::of_texts(texts.iter().map(|row| row[at].as_deref()));
    let mut sql = format!(
        "INSERT INTO udsink_positions (relation, format, key, position, history, kept)
        SELECT {}::oid, {FORMAT}, unnest($1), unnest($2)::bigint, unnest($3), unnest($4)",
        table.oid
    );
    // A plain insert is quicker, and the table's lock keeps any other replica from being first.
    if records.iter().any(|record| record.is_stored) {
        sql += " ON CONFLICT (relation, key) DO UPDATE SET position = excluded.position,
            history = excluded.history, kept = excluded.kept, written = excluded.written";
    }
    let arrays = vec![keys, column(0), column(1), column(2)];
    Ok(Statement {
        sql,
        arrays,
        keeps_plan: true,
    })
}

/// The statement that empties a table, except for rows that are newer than the truncate.
///
/// Their records stay: the truncate's own keeps older events out.
pub(super) async fn truncate(
    client: &Client,
    table: &MirrorTable,
    position: Position,
) -> Result<Statement, Fault> {
    let oid = table.oid;
    let sql = format!(
        "SELECT DISTINCT format, history FROM udsink_positions
        WHERE relation = {oid}::oid AND key <> '' AND position >= {}",
        position.reached()
    );
    let found = client.query_typed(&sql, &[]).await?;
    let mut newer = Vec::new();
    for row in &found {
        let json = row.try_get(1)?;
        let history: History = parse(row.try_get(0)?, json)?;
        // Where the order is unclear, the row is from a snapshot that began long after.
        if !history.admits(position).unwrap_or(false) {
            newer.push(Some(json));
        }
    }
    let alone = table.alone();
    if newer.is_empty() && table.may_truncate && !table.has_foreign_keys {
        return Ok(Statement::plain(format!("TRUNCATE {alone}")));
    }
    if newer.is_empty() {
        return Ok(Statement::plain(format!("DELETE FROM {alone}")));
    }
    let sql = format!(
        "DELETE FROM {alone} AS t WHERE NOT EXISTS (
            SELECT FROM udsink_positions AS p
            WHERE p.relation = {oid}::oid AND p.key = ROW({})::text COLLATE \"C\"
                AND p.history IN (SELECT unnest($1))
        )",
        table.key_columns()
    );
    let arrays = vec![Array::of_texts(newer.into_iter())];
    Ok(Statement::new(sql, arrays))
}
