//! The document for a change.

use udsink_core::Poison;
use udsink_core::connector::warn_throttled;

use super::index::{Mapped, Mapping, Warning};
use crate::{Change, ColumnType, Field, Operation, Value};

/// Takes a deleted row's place, and keeps its version for good. After a real delete, the server
/// forgets the version within `index.gc_deletes`, and an old event would then bring the row back.
const DELETED: &[u8] = br#"{"__deleted":true}"#;

pub(super) fn of(change: &Change, mapping: &Mapping) -> Result<Vec<u8>, Poison> {
    if change.operation() == Operation::Delete {
        return Ok(DELETED.to_vec());
    }
    let mut document = Vec::with_capacity(256);
    document.push(b'{');
    for (index, field) in change.row().enumerate() {
        if index > 0 {
            document.push(b',');
        }
        serde_json::to_writer(&mut document, field.name()).map_err(Poison::new)?;
        document.push(b':');

        let mapped = mapping.field(field.name());
        let value = field.value(column_type(mapped))?;
        if value == Value::Unchanged {
            let text = "the event lacks a large value: set REPLICA IDENTITY FULL on the table";
            return Err(Poison::new(text).kind("unavailable_value"));
        }
        if needs_encoded_form(field, &value, mapped) {
            if mapping.is_first_warning(Warning::EncodedForm) {
                warn_throttled!(
                    table = change.table(),
                    column = field.name(),
                    "the index maps a column as Debezium encodes it, such as a date as a number, \
                     so it stays encoded. To change that, delete the index and take a new snapshot"
                );
            }
            document.extend_from_slice(field.json().as_bytes());
        } else {
            serde_json::to_writer(&mut document, &value).map_err(Poison::new)?;
        }
    }
    document.push(b'}');

    if change.row_schema.is_none() && mapping.is_first_warning(Warning::NoSchema) {
        warn_throttled!(
            table = change.table(),
            "unless they come through the Avro stage, events with no schema leave decimals in \
             base64, and dates as numbers. Set `value.converter.schemas.enable=true` in Debezium"
        );
    }
    Ok(document)
}

fn column_type(mapped: Mapped) -> ColumnType {
    match mapped {
        Mapped::Number => ColumnType::Number,
        // The field may be for a date or for a timestamp, so a number has no known unit.
        Mapped::Date => ColumnType::Timestamp { precision: None },
        Mapped::Object | Mapped::Other => ColumnType::Other,
    }
}

/// Whether the field got its type from values that were not decoded, and would refuse this one.
fn needs_encoded_form(field: Field, value: &Value, mapped: Mapped) -> bool {
    match value {
        Value::Date(_) | Value::Time(_) | Value::Timestamp(_) => mapped == Mapped::Number,
        Value::Number(_) => mapped == Mapped::Object && field.json().contains('{'),
        Value::Array(values) => values
            .iter()
            .any(|it| needs_encoded_form(field, it, mapped)),
        _ => false,
    }
}
