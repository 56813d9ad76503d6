//! JSON as the rows of a table.

use indexmap::{IndexMap, IndexSet};
use serde_json::value::RawValue;

use super::not;
use crate::{Datum, Poison};

/// Objects that share no keys make a table whose size is the square of the message's.
pub(crate) const MAX_CELLS: usize = 50_000_000;

/// One JSON object: its keys in their order, and each value as it was written.
pub(crate) type Row<'a> = IndexMap<String, &'a RawValue>;

/// JSON as CSV text, with a header.
///
/// An object is one row. An array of objects is rows under the union of their keys, in the order in
/// which those first appear. `null` and an absent key are an empty cell, a number keeps its digits,
/// and a nested object or array stays JSON, in one cell. A string that a spreadsheet would run as a
/// formula gets a `'` in front. Any other JSON is poison, and so is a table of over 50 million cells.
pub fn csv(datum: &Datum) -> Result<String, Poison> {
    let rows = rows(datum.value())?;
    let columns: IndexSet<&String> = rows.iter().flat_map(Row::keys).collect();
    if columns.is_empty() {
        return Ok(String::new());
    }
    if columns.len().saturating_mul(rows.len()) > MAX_CELLS {
        return Err(Poison::new(format!("the table has over {MAX_CELLS} cells")));
    }
    let mut writer = ::csv::Writer::from_writer(Vec::new());
    let header = columns.iter().map(|name| as_text(name.to_string()));
    writer.write_record(header).map_err(Poison::new)?;
    for row in &rows {
        for column in &columns {
            let cell = row
                .get(*column)
                .map(|value| cell(value, as_text))
                .transpose()?;
            writer
                .write_field(cell.unwrap_or_default())
                .map_err(Poison::new)?;
        }
        writer.write_record(None::<&str>).map_err(Poison::new)?;
    }
    let written = writer
        .into_inner()
        .map_err(|error| Poison::new(error.into_error()))?;
    String::from_utf8(written).map_err(Poison::new)
}

/// Reads an object, or an array of objects.
pub(crate) fn rows(json: &[u8]) -> Result<Vec<Row<'_>>, Poison> {
    let rows = match json.trim_ascii_start().first() {
        Some(b'[') => serde_json::from_slice(json),
        _ => serde_json::from_slice(json).map(|row| vec![row]),
    };
    rows.map_err(|error| not("a JSON object or an array of objects", error))
}

/// The text of a cell. Only a string goes through `guard`, so that -1 stays a number.
pub(crate) fn cell(value: &RawValue, guard: fn(String) -> String) -> Result<String, Poison> {
    match value.get() {
        "null" => Ok(String::new()),
        json if json.starts_with('"') => {
            let text = serde_json::from_str(json).map_err(|error| not("valid JSON", error))?;
            Ok(guard(text))
        }
        json => Ok(json.to_owned()),
    }
}

/// Keeps a spreadsheet from running `text` as a formula.
pub(crate) fn as_text(mut text: String) -> String {
    if text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']) {
        text.insert(0, '\'');
    }
    text
}
