//! Turns a change's values into the cells of a row.

use std::borrow::Cow;

use udsink_cdc::{Change, Field, Operation, Value};
use udsink_core::connector::truncate;
use udsink_core::{BoxError, Poison};

use super::table::MirrorTable;
use crate::catalog::{Column, Source};
use crate::target::Cell;
use crate::value::{Encoded, Kind, Zone};

/// A change's row. A delete has only its key.
#[derive(Debug)]
pub(super) struct Cells<'a> {
    /// One for each of the table's columns.
    pub(super) values: Vec<Cell<'a>>,
    /// The columns that are absent because the event has a placeholder for them.
    pub(super) unchanged: Vec<usize>,
}

impl<'a> Cells<'a> {
    pub(super) fn new(change: &'a Change, table: &MirrorTable) -> Result<Self, BoxError> {
        let target = &table.target;
        let columns = &target.table.columns;
        let is_delete = change.operation() == Operation::Delete;
        let mut cells = Self {
            values: vec![Cell::Absent; columns.len()],
            unchanged: Vec::new(),
        };
        if change.operation() == Operation::Truncate {
            return Ok(cells);
        }
        for (index, field) in change.row().enumerate() {
            // The columns are usually in the same order as the source's.
            let at = match columns.get(index) {
                Some(column) if column.name == field.name() => Some(index),
                _ => target.table.position(field.name()),
            };
            if is_delete && !at.is_some_and(|at| target.key.contains(&at)) {
                continue;
            }
            let Some(at) = at else {
                let name = &target.table.name;
                let column = truncate(field.name(), 100);
                let remedy = "add it as it is at the source, and the stream will go on";
                return Err(
                    format!("the mirror's {name} has no column {column:?}: {remedy}").into(),
                );
            };
            if columns[at].source == Source::Generated && !target.key.contains(&at) {
                continue;
            }
            match field.value(table.types[at])? {
                Value::Unchanged => cells.unchanged.push(at),
                value => cells.values[at] = cell(field, value, &columns[at])?,
            }
        }
        if let Some(&at) = target
            .key
            .iter()
            .find(|&&at| cells.values[at].value().is_none())
        {
            let text = format!(
                "the event has no value for {}, which is in the primary key of {}: \
                 give that table the source's key",
                columns[at].quoted, target.table.name
            );
            return Err(Poison::new(text).kind("missing_value").into());
        }
        Ok(cells)
    }
}

fn cell<'a>(field: Field<'a>, mut value: Value<'a>, column: &Column) -> Result<Cell<'a>, Poison> {
    let kind = column.value_type.kind;
    let is_array = column.value_type.delimiter.is_some();
    adapt(&mut value, column)?;
    let json: Cow<str> = match value {
        Value::Null => return Ok(Cell::Null),
        // The encoder would take JSON's own `null` for SQL's.
        Value::Json(text) if kind == Kind::Json && !is_array => {
            return Ok(Cell::Value(Encoded::Text(text)));
        }
        Value::Array(values) if kind == Kind::Json && is_array => return json_array(&values),
        Value::Json(text) if kind == Kind::Hstore => text,
        Value::Object(json) if column.value_type.sql == "point" => point(json)?.into(),
        // These are as the event has them, which saves a copy.
        Value::Text(Cow::Borrowed(_)) | Value::Bytes(_) => field.json().into(),
        Value::Number(text) if text == field.json() => text,
        value => serde_json::to_string(&value).map_err(Poison::new)?.into(),
    };
    let value = match json {
        Cow::Borrowed(json) => column.encode(json)?,
        Cow::Owned(json) => column.encode(&json)?.map(Encoded::into_owned),
    };
    Ok(value.map_or(Cell::Null, Cell::Value))
}

/// Undoes the ways in which Debezium's form of a value differs from the column's.
fn adapt(value: &mut Value, column: &Column) -> Result<(), Poison> {
    let kind = column.value_type.kind;
    let has_zone = matches!(
        kind,
        Kind::Time { has_zone: true }
            | Kind::Timestamp {
                zone: Zone::Stored,
                ..
            }
    );
    match value {
        Value::Array(values) => {
            for value in values {
                adapt(value, column)?;
            }
        }
        // `time.precision.mode=isostring` puts a `Z` on what has no zone.
        Value::Date(text) | Value::Time(text) | Value::Timestamp(text)
            if !has_zone && text.ends_with('Z') =>
        {
            text.to_mut().pop();
        }
        // A `bit(1)`.
        Value::Bool(bit) if matches!(kind, Kind::Other { .. }) => {
            *value = Value::Text(u8::from(*bit).to_string().into());
        }
        Value::Bytes(_) if kind != Kind::Bytes => {
            let text = format!(
                "the column {} ({}) cannot take bytes: Debezium does not send this type exactly",
                column.quoted, column.value_type.declared
            );
            return Err(Poison::new(text).kind("invalid_value"));
        }
        _ => {}
    }
    Ok(())
}

/// The text form of a `json[]`, which keeps each element's own text.
fn json_array(values: &[Value]) -> Result<Cell<'static>, Poison> {
    let mut elements = Vec::with_capacity(values.len());
    for value in values {
        elements.push(match value {
            Value::Null => "NULL".into(),
            Value::Json(json) => format!("\"{}\"", json.replace('\\', r"\\").replace('"', "\\\"")),
            _ => return Err(Poison::new("an array's element is not JSON").kind("invalid_value")),
        });
    }
    let text = format!("{{{}}}", elements.join(","));
    Ok(Cell::Value(Encoded::Text(text.into())))
}

/// The JSON for a point's text form.
fn point(json: &str) -> Result<String, Poison> {
    #[derive(serde::Deserialize)]
    struct Point<'a> {
        #[serde(borrow)]
        x: &'a serde_json::value::RawValue,
        y: &'a serde_json::value::RawValue,
    }

    let Point { x, y } = udsink_core::convert::parse_json(json.as_bytes())?;
    let [x, y] = [x, y].map(|number| number.get().trim_matches('"'));
    serde_json::to_string(&format!("({x},{y})")).map_err(Poison::new)
}
